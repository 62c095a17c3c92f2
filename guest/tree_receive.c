#include "guest/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "guest/destination.h"
#include "guest/links.h"

/* Each frame is charged this much against the budget on top of its payload, so that empty frames
 * use it up too. An entry costs more, because it can take a whole block of the disk. */
#define FRAME_COST 64
#define ENTRY_COST (4 * KIB)

/* A link that is judged once the whole tree has arrived. */
struct waiting_link {
    struct waiting_link *next;
    struct entry entry;
    const char *target; /* stored after `path`, in the same allocation */
    char path[];
};

struct link_list {
    struct waiting_link *first;
    unsigned count, max;
};

struct receiver {
    struct channel *channel;
    uint64_t budget, taken;
    struct attribute_choices choices;
    bool follows_link; /* follow a link that is the destination of a single file */
    unsigned depth;
    char path[PATH_MAX]; /* the current entry's path, for messages */
    struct draft draft;

    struct tree_guard guard;
    int top;           /* the tree's top directory */
    size_t top_length; /* the length of the top directory's part of `path` */
    bool top_is_new;   /* the copy created the top directory, so it has no links of the host's */
    struct link_list waiting, dangling;
};

static int receive_entry(struct receiver *receiver, int dir, const char *name,
                         const struct entry *entry, struct error *err);

const char *entry_read(struct frame *frame, struct entry *entry, struct error *err)
{
    if (frame->type != FRAME_ENTRY) {
        frame_refuse(frame, err);
        return NULL;
    }
    if (frame_take(frame, entry, sizeof *entry, err) < 0)
        return NULL;

    const char *name = frame_text(frame, NAME_MAX, err);
    if (name && (!name[0] || strchr(name, '/') || strcmp(name, "..") == 0)) {
        error_record(err, EPROTO, "an entry is named \"%s\", which is no plain name", name);
        return NULL;
    }
    return name;
}

/* Returns 1 for a frame of the open entry, and 0 at its end. */
static int next_frame(struct receiver *receiver, enum frame_type type, struct frame *frame,
                      struct error *err)
{
    TRY(channel_receive(receiver->channel, frame, err));
    receiver->taken += (frame->type == FRAME_ENTRY ? ENTRY_COST : FRAME_COST) + frame->size;
    if (receiver->taken > receiver->budget)
        return error_set(err, EFBIG, "the copy passed its limit of %" PRIu64 " bytes",
                         receiver->budget);
    if (frame->type == FRAME_END)
        return 0;
    return frame->type == type ? 1 : frame_refuse(frame, err);
}

static int cannot_write(const struct receiver *receiver, struct error *err)
{
    return error_errno(err, "cannot write %s", receiver->path);
}

struct times {
    struct timespec pair[2];
};

static struct times times_of(const struct entry *entry)
{
    return (struct times){{{.tv_nsec = UTIME_OMIT}, clock_timespec(MAX(entry->modified_ns, 0))}};
}

static mode_t mode_of(const struct receiver *receiver, const struct entry *entry)
{
    return entry->mode & ACCESSPERMS & ~receiver->guard.umask;
}

static int set_attributes(const struct receiver *receiver, int fd, const struct entry *entry)
{
    struct times times = times_of(entry);

    return fchmod(fd, mode_of(receiver, entry)) < 0 ? -1 : futimens(fd, times.pair);
}

/* Only a file or a link may be replaced, never a directory or a device. */
static int check_replaceable(const struct receiver *receiver, int dir, const char *name,
                             struct error *err)
{
    struct stat info;

    if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISREG(info.st_mode) &&
        !S_ISLNK(info.st_mode))
        return error_set(err, EEXIST, "cannot replace %s: it is not a file", receiver->path);
    return 0;
}

/* Prefers an O_TMPFILE, which disappears if the receiver is killed. Not every file system supports
 * one, so the fallback is a named temporary file. */
static int open_draft(struct draft *draft, int dir, const char *name, struct error *err)
{
    draft->fd = openat(dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    return draft->fd >= 0 ? 0 : draft_open(draft, dir, name, err);
}

/* Links an O_TMPFILE into `dir`. The first method needs a capability, and the second needs
 * /proc. */
static int give_name(int fd, int dir, const char *name)
{
    char path[48];

    if (linkat(fd, "", dir, name, AT_EMPTY_PATH) == 0)
        return 0;
    text_format(path, sizeof path, "/proc/thread-self/fd/%d", fd);
    return errno == ENOENT ? linkat(AT_FDCWD, path, dir, name, AT_SYMLINK_FOLLOW) : -1;
}

/* If `name` exists already, an unnamed draft first gets a temporary name, because only a rename can
 * replace a file atomically. */
static int publish_draft(struct receiver *receiver, int dir, const char *name, struct error *err)
{
    struct draft *draft = &receiver->draft;
    uint64_t nonce;

    if (draft->temporary[0])
        return draft_publish(draft, err);
    if (give_name(draft->fd, dir, name) == 0)
        return 0;
    if (errno != EEXIST || io_random(&nonce, sizeof nonce) < 0)
        return cannot_write(receiver, err);

    draft->dir = dir;
    text_copy(draft->path, sizeof draft->path, name);
    text_format(draft->temporary, sizeof draft->temporary, ".dayfly-%016" PRIx64, nonce);
    if (give_name(draft->fd, dir, draft->temporary) < 0)
        return cannot_write(receiver, err);
    return draft_publish(draft, err);
}

static int receive_file(struct receiver *receiver, int dir, const char *name,
                        const struct entry *entry, struct error *err)
{
    struct draft *draft = &receiver->draft;
    struct times times = times_of(entry);
    struct frame frame;
    int more;

    TRY(check_replaceable(receiver, dir, name, err));
    TRY(open_draft(draft, dir, name, err));
    while ((more = next_frame(receiver, FRAME_DATA, &frame, err)) > 0) {
        if (io_write(draft->fd, frame.data, frame.size) < 0)
            return cannot_write(receiver, err);
    }
    TRY(more);
    if (attributes_settle(draft->fd, dir, name, mode_of(receiver, entry), &receiver->choices) < 0 ||
        futimens(draft->fd, times.pair) < 0)
        return cannot_write(receiver, err);
    return publish_draft(receiver, dir, name, err);
}

static int make_link(struct receiver *receiver, int dir, const char *name,
                     const struct entry *entry, const char *target, struct error *err)
{
    struct times times = times_of(entry);

    TRY(check_replaceable(receiver, dir, name, err));
    unlinkat(dir, name, 0);
    if (symlinkat(target, dir, name) < 0 ||
        attributes_give(dir, name, receiver->choices.owner) < 0 ||
        utimensat(dir, name, times.pair, AT_SYMLINK_NOFOLLOW) < 0)
        return cannot_write(receiver, err);
    return 0;
}

static const char *path_in_tree(const struct receiver *receiver)
{
    return receiver->path + receiver->top_length + 1;
}

/* A path that fills its buffer may have been truncated. The link's location is then unknown, so it
 * counts as leading outside. */
static enum link_reach judge_link(const struct receiver *receiver, const char *target)
{
    if (!receiver->guard.leave_out)
        return LINK_INSIDE;
    if (strlen(receiver->path) == sizeof receiver->path - 1)
        return LINK_OUTSIDE;
    return link_judge(receiver->top, path_in_tree(receiver), target);
}

static bool note_link(const struct receiver *receiver, struct link_list *list,
                      const struct entry *entry, const char *target)
{
    if (list->count == list->max)
        return false;

    struct waiting_link *link = malloc(sizeof *link + strlen(receiver->path) + strlen(target) + 2);
    if (!link)
        return false;
    *link = (struct waiting_link){list->first, *entry};

    char *end = stpcpy(link->path, receiver->path) + 1;
    link->target = memcpy(end, target, strlen(target) + 1);
    list->first = link;
    list->count++;
    return true;
}

/* Returns true if a link may be created now. A dangling link is created immediately, and checked
 * again once the whole tree has arrived. */
static bool may_make(struct receiver *receiver, enum link_reach reach, const struct entry *entry,
                     const char *target)
{
    if (reach != LINK_DANGLING)
        return reach == LINK_INSIDE;
    return receiver->top_is_new || note_link(receiver, &receiver->dangling, entry, target);
}

static int receive_link(struct receiver *receiver, int dir, const char *name,
                        const struct entry *entry, struct error *err)
{
    struct frame frame;

    TRY(next_frame(receiver, FRAME_DATA, &frame, err));
    if (frame.type != FRAME_DATA || frame.size == 0)
        return error_set(err, EPROTO, "the link %s has no target", receiver->path);

    const char *target = frame_text(&frame, PATH_MAX - 1, err);
    if (!target)
        return -1;

    enum link_reach reach = judge_link(receiver, target);
    if (may_make(receiver, reach, entry, target))
        TRY(make_link(receiver, dir, name, entry, target, err));
    else if (reach != LINK_UNDECIDED || !note_link(receiver, &receiver->waiting, entry, target))
        receiver->guard.leave_out(receiver->guard.context, receiver->path, target);
    return channel_expect(receiver->channel, FRAME_END, &frame, err);
}

/* Judges a link that had to wait, and creates it if it is safe. Its directory is finished by now,
 * so this restores the directory's modification time afterwards. */
static int settle_link(struct receiver *receiver, const struct waiting_link *link,
                       struct error *err)
{
    struct stat info;

    text_copy(receiver->path, sizeof receiver->path, link->path);
    if (!may_make(receiver, judge_link(receiver, link->target), &link->entry, link->target)) {
        receiver->guard.leave_out(receiver->guard.context, link->path, link->target);
        return 0;
    }

    AUTO_CLOSE int dir = link_open_parent(receiver->top, path_in_tree(receiver));
    if (dir < 0 || fstat(dir, &info) < 0)
        return cannot_write(receiver, err);
    TRY(make_link(receiver, dir, strrchr(link->path, '/') + 1, &link->entry, link->target, err));
    futimens(dir, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, info.st_mtim});
    return 0;
}

static void remove_if_outside(struct receiver *receiver, const struct waiting_link *link)
{
    const char *name = strrchr(link->path, '/') + 1;
    struct stat info;

    text_copy(receiver->path, sizeof receiver->path, link->path);
    if (judge_link(receiver, link->target) != LINK_OUTSIDE)
        return;

    AUTO_CLOSE int dir = link_open_parent(receiver->top, path_in_tree(receiver));
    if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode) &&
        unlinkat(dir, name, 0) == 0)
        receiver->guard.leave_out(receiver->guard.context, link->path, link->target);
}

static int receive_children(struct receiver *receiver, int dir, struct error *err)
{
    size_t length = strlen(receiver->path);
    char name[NAME_MAX + 1];
    struct entry entry;
    struct frame frame;
    int more;

    while ((more = next_frame(receiver, FRAME_ENTRY, &frame, err)) > 0) {
        const char *sent = entry_read(&frame, &entry, err);

        if (!sent)
            return -1;
        text_copy(name, sizeof name, sent);
        text_append(receiver->path, sizeof receiver->path, "/%s", name);
        TRY(receive_entry(receiver, dir, name, &entry, err));
        receiver->path[length] = '\0';
    }
    return more;
}

static int receive_all(struct receiver *receiver, int top, struct error *err)
{
    receiver->top = top;
    receiver->top_length = strlen(receiver->path);
    receiver->waiting.max = WAITING_LINKS_MAX;
    receiver->dangling.max = DANGLING_LINKS_MAX;

    int result = receive_children(receiver, top, err);
    while (receiver->waiting.first) {
        AUTO_FREE struct waiting_link *link = receiver->waiting.first;

        receiver->waiting.first = link->next;
        if (result == 0)
            result = settle_link(receiver, link, err);
    }
    while (receiver->dangling.first) {
        AUTO_FREE struct waiting_link *link = receiver->dangling.first;

        receiver->dangling.first = link->next;
        remove_if_outside(receiver, link);
    }
    receiver->path[receiver->top_length] = '\0';
    return result;
}

/* A directory that was there already keeps its own permissions. */
static int receive_directory(struct receiver *receiver, int dir, const char *name,
                             const struct entry *entry, struct error *err)
{
    if (++receiver->depth > TREE_DEPTH_MAX)
        return error_set(err, ELOOP, "the tree is deeper than %d directories", TREE_DEPTH_MAX);

    bool made = mkdirat(dir, name, S_IRWXU) == 0;
    if (made ? attributes_give(dir, name, receiver->choices.owner) < 0 : errno != EEXIST)
        return cannot_write(receiver, err);

    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return cannot_write(receiver, err);
    receiver->top_is_new |= made && receiver->depth == 1;
    TRY((receiver->depth == 1 ? receive_all : receive_children)(receiver, fd, err));
    receiver->depth--;
    return made && set_attributes(receiver, fd, entry) < 0 ? cannot_write(receiver, err) : 0;
}

static int receive_entry(struct receiver *receiver, int dir, const char *name,
                         const struct entry *entry, struct error *err)
{
    if (S_ISDIR(entry->mode))
        return receive_directory(receiver, dir, name, entry, err);
    if (S_ISLNK(entry->mode) && receiver->depth > 0)
        return receive_link(receiver, dir, name, entry, err);
    if (!S_ISREG(entry->mode))
        return error_set(err, EPROTO, "an entry has the unknown mode %#o", entry->mode);

    int result = receive_file(receiver, dir, name, entry, err);
    draft_close(&receiver->draft);
    return result;
}

static int receive_top(struct receiver *receiver, const char *path, const char *name,
                       struct error *err)
{
    AUTO(destination_close) struct destination top = {.dir = -1};
    const struct file_owner *owner = receiver->choices.owner;
    struct entry entry;
    struct frame frame;

    TRY(channel_receive(receiver->channel, &frame, err));

    const char *sent = entry_read(&frame, &entry, err);
    if (!sent)
        return -1;
    TRY(destination_open(&top, path, name ? name : sent, owner, err));
    if (receiver->follows_link && S_ISREG(entry.mode))
        TRY(destination_follow(&top, owner, err));
    text_copy(receiver->path, sizeof receiver->path, top.path);
    return receive_entry(receiver, top.dir, top.name, &entry, err);
}

int tree_receive(struct channel *channel, const char *destination, const char *name,
                 uint64_t budget, struct error *err)
{
    return tree_receive_guarded(channel, destination, name, budget, &(struct tree_guard){0}, err);
}

int tree_receive_guarded(struct channel *channel, const char *destination, const char *name,
                         uint64_t budget, const struct tree_guard *guard, struct error *err)
{
    struct receiver receiver = {channel, budget, .draft = DRAFT_INIT, .guard = *guard};

    return receive_top(&receiver, destination, name, err);
}

int tree_write(struct channel *channel, const char *destination,
               const struct attribute_choices *choices, struct error *err)
{
    struct receiver receiver = {channel, UINT64_MAX, .choices = *choices, .follows_link = true,
                                .draft = DRAFT_INIT};

    return receive_top(&receiver, destination, NULL, err);
}
