#include "guest/agent/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/text.h"
#include "guest/agent/heartbeat.h"

#define APPEARS (IN_CREATE | IN_MOVED_TO)
#define DISAPPEARS (IN_DELETE | IN_MOVED_FROM)
#define TOP_IS_GONE (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT)
/* IN_EXCL_UNLINK hides the writes to a file that has no name yet. */
#define EVENTS (APPEARS | DISAPPEARS | IN_MODIFY | IN_ONLYDIR | IN_EXCL_UNLINK)
/* The first watch of an inotify instance has this number. */
#define TOP 1
/* The longest pause between two looks at whether the directory is still there. */
#define LOOK_MS 1000
/* The agent's own writes pass through such a name. */
#define DRAFT_PREFIX ".dayfly-"

struct watcher {
    struct channel *channel; /* while it reports */
    char top[PATH_MAX];
    struct stat first; /* of the top */
    bool is_recursive, has_started, has_ended;
    int inotify;
    uint32_t draft_cookie; /* of the last rename from a draft's name */

    /* The path of each watch from the top, by its number. It is empty or ends in a slash. */
    char **folders;
    size_t folder_count;
};

void watcher_close(struct watcher **watcher)
{
    if (!*watcher)
        return;
    fd_close(&(*watcher)->inotify);
    for (size_t i = 0; i < (*watcher)->folder_count; i++)
        free((*watcher)->folders[i]);
    free((*watcher)->folders);
    free(*watcher);
    *watcher = NULL;
}

static int report(struct watcher *watcher, struct change change, const char *path,
                  struct error *err)
{
    return channel_send(watcher->channel, FRAME_CHANGE, &change, sizeof change, path, strlen(path),
                        err);
}

static int report_end(struct watcher *watcher, struct error *err)
{
    watcher->has_ended = true;
    return report(watcher, (struct change){CHANGE_REMOVED, true}, ".", err);
}

static struct change creation_of(const struct stat *info)
{
    return (struct change){CHANGE_CREATED, S_ISDIR(info->st_mode),
                           S_ISREG(info->st_mode) && info->st_size ? DETAIL_WRITTEN : DETAIL_NONE};
}

static int remember(struct watcher *watcher, size_t number, const char *folder)
{
    if (number >= watcher->folder_count) {
        char **grown = reallocarray(watcher->folders, 2 * number, sizeof *grown);

        if (!grown)
            return -1;
        watcher->folders = grown;
        while (watcher->folder_count < 2 * number)
            grown[watcher->folder_count++] = NULL;
    }
    free(watcher->folders[number]);
    return (watcher->folders[number] = strdup(folder)) ? 0 : -1;
}

static int add_folder(struct watcher *watcher, const char *folder, unsigned depth,
                      struct error *err);

/* Watches the directories in `folder`. If it has appeared since the start, its entries may be older
 * than its watch, so they are reported too. */
static int add_children(struct watcher *watcher, const char *whole_path, const char *folder,
                        unsigned depth, struct error *err)
{
    AUTO(folder_close) DIR *listing = folder_list(AT_FDCWD, whole_path);
    AUTO_FREE char *path = malloc(PATH_MAX);
    struct stat info;

    for (const char *name; path && listing && (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
            text_after(name, DRAFT_PREFIX))
            continue;
        text_format(path, PATH_MAX, "%s%s", folder, name);
        if (watcher->has_started)
            TRY(report(watcher, creation_of(&info), path, err));
        if (S_ISDIR(info.st_mode) && text_append(path, PATH_MAX, "/"))
            TRY(add_folder(watcher, path, depth + 1, err));
    }
    return 0;
}

static int add_folder(struct watcher *watcher, const char *folder, unsigned depth,
                      struct error *err)
{
    AUTO_FREE char *path = NULL;

    if (depth > TREE_DEPTH_MAX)
        return error_set(err, ELOOP, "the tree is deeper than %d directories", TREE_DEPTH_MAX);
    if (asprintf(&path, "%s/%s", watcher->top, folder) < 0)
        return error_errno(err, "cannot watch %s", watcher->top);

    /* Without its last slash, a directory that a link has just replaced is not followed. */
    if (folder[0])
        path[strlen(path) - 1] = '\0';

    int number = inotify_add_watch(watcher->inotify, path,
                                   EVENTS | (folder[0] ? IN_DONT_FOLLOW : TOP_IS_GONE));
    if (number < 0 && folder[0] && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (number < 0 || remember(watcher, (size_t)number, folder) < 0)
        return error_errno(err, "cannot watch %s", folder[0] ? path : watcher->top);
    return watcher->is_recursive ? add_children(watcher, path, folder, depth, err) : 0;
}

/* A directory that has moved keeps its watches, which would report the old paths. */
static void drop_folder(struct watcher *watcher, const char *folder)
{
    for (size_t i = 0; i < watcher->folder_count; i++) {
        if (watcher->folders[i] && text_after(watcher->folders[i], folder)) {
            inotify_rm_watch(watcher->inotify, (int)i);
            free(watcher->folders[i]);
            watcher->folders[i] = NULL;
        }
    }
}

static enum change_detail detail_of(const struct watcher *watcher, const char *path,
                                    const struct inotify_event *event)
{
    char whole_path[2 * PATH_MAX];
    struct stat info;

    if (event->mask & IN_MOVE)
        return event->cookie == watcher->draft_cookie ? DETAIL_REPLACED : DETAIL_RENAMED;
    text_format(whole_path, sizeof whole_path, "%s/%s", watcher->top, path);
    return event->mask & IN_CREATE && lstat(whole_path, &info) == 0 ? creation_of(&info).detail
                                                                    : DETAIL_NONE;
}

static int report_entry(struct watcher *watcher, const char *folder,
                        const struct inotify_event *event, struct error *err)
{
    enum change_kind kind = event->mask & APPEARS      ? CHANGE_CREATED
                            : event->mask & DISAPPEARS ? CHANGE_REMOVED
                                                       : CHANGE_MODIFIED;
    bool is_folder = event->mask & IN_ISDIR;
    char path[PATH_MAX];

    text_format(path, sizeof path, "%s%s", folder, event->name);
    TRY(report(watcher, (struct change){kind, is_folder, detail_of(watcher, path, event)}, path,
               err));
    if (!is_folder || !watcher->is_recursive || !text_append(path, sizeof path, "/"))
        return 0;
    if (event->mask & IN_MOVED_FROM)
        drop_folder(watcher, path);
    return kind == CHANGE_CREATED ? add_folder(watcher, path, 0, err) : 0;
}

/* The kernel still reports a change to the size or time of a file that has no name. It calls the
 * file "#" and its inode number. */
static bool is_nameless(const struct watcher *watcher, const char *folder,
                        const struct inotify_event *event)
{
    char path[PATH_MAX];

    if (event->name[0] != '#' || !(event->mask & IN_MODIFY))
        return false;
    text_format(path, sizeof path, "%s/%s%s", watcher->top, folder, event->name);
    return access(path, F_OK) < 0;
}

static int take_event(struct watcher *watcher, const struct inotify_event *event, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW) {
        /* The lost events may have been of new directories, which still need their watches. */
        watcher->has_started = false;
        TRY(add_folder(watcher, "", 0, err));
        watcher->has_started = true;
        return report(watcher, (struct change){CHANGE_OVERFLOW, true}, ".", err);
    }
    if (event->wd == TOP && event->mask & TOP_IS_GONE)
        return report_end(watcher, err);

    char **folder = &watcher->folders[event->wd];
    if (event->mask & IN_IGNORED) {
        free(*folder);
        *folder = NULL;
    }
    if (event->mask & IN_MOVED_FROM && text_after(event->name, DRAFT_PREFIX))
        watcher->draft_cookie = event->cookie;
    if (!*folder || event->len == 0 || text_after(event->name, DRAFT_PREFIX) ||
        is_nameless(watcher, *folder, event))
        return 0;
    return report_entry(watcher, *folder, event, err);
}

/* The kernel does not report a directory's removal while any process is still in it. */
static bool is_replaced(const char *path, const struct stat *first)
{
    struct stat now;

    return stat(path, &now) < 0 || now.st_ino != first->st_ino || now.st_dev != first->st_dev;
}

struct watcher *watcher_open(const char *path, bool is_recursive, struct error *err)
{
    struct watcher *watcher = calloc(1, sizeof *watcher);

    if (!watcher || (watcher->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) < 0 ||
        stat(path, &watcher->first) < 0) {
        error_record_errno(err, "cannot watch %s", path);
        watcher_close(&watcher);
        return NULL;
    }
    text_copy(watcher->top, sizeof watcher->top, path);
    watcher->is_recursive = is_recursive;
    if (add_folder(watcher, "", 0, err) < 0)
        watcher_close(&watcher);
    else
        watcher->has_started = true;
    return watcher;
}

/* Takes only what was queued at the start, so that a busy directory cannot keep it going. */
int watcher_report(struct watcher *watcher, struct channel *channel, struct error *err)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    bool is_gone = is_replaced(watcher->top, &watcher->first);
    int queued = 0;

    watcher->channel = channel;
    ioctl(watcher->inotify, FIONREAD, &queued);
    for (ssize_t size; queued > 0 && (size = read(watcher->inotify, events, sizeof events)) > 0;
         queued -= (int)size) {
        for (ssize_t at = 0; at < size && !watcher->has_ended;) {
            const struct inotify_event *event = (const void *)(events + at);

            TRY(take_event(watcher, event, err));
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    TRY(is_gone && !watcher->has_ended ? report_end(watcher, err) : 0);
    return watcher->has_ended;
}

static int watch(struct channel *channel, const char *path, bool is_recursive, struct error *err)
{
    AUTO(watcher_close) struct watcher *watcher = watcher_open(path, is_recursive, err);
    struct heartbeat heartbeat = heartbeat_start(channel);
    int state = 0;

    if (!watcher)
        return -1;
    watcher->channel = channel;
    TRY(report(watcher, (struct change){CHANGE_STARTED, true}, ".", err));
    while (state == 0) {
        TRY(heartbeat_await(&heartbeat, watcher->inotify, deadline_in_ms(LOOK_MS), err));
        state = watcher_report(watcher, channel, err);
    }
    return MIN(state, 0);
}

int watch_folder(struct channel *channel, const char *path, struct error *err)
{
    return watch(channel, path, false, err);
}

int watch_tree(struct channel *channel, const char *path, struct error *err)
{
    return watch(channel, path, true, err);
}
