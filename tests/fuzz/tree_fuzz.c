/* Fuzzes the unpacking of a directory tree from a guest. The first pass is guarded, so no link may
 * lead out of the tree. Two more passes keep all links, so that the last one meets existing links.
 * Nothing outside the destination may change. Landlock confines a faulty guard to the scratch
 * directory. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/landlock.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "guest/tree.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fakes/frames.h"

#define EXIT_SKIPPED 77
#define ALL_ACCESS (2 * LANDLOCK_ACCESS_FS_MAKE_SYM - 1)

static char destination[PATH_MAX];
static int yard, rules, changes;

static void make_seed(const char *link, const char *target)
{
    static struct frames frames;

    frames.size = 0;
    frames_add_entry(&frames, S_IFDIR | 0755, "top");
    frames_add_leaf(&frames, S_IFREG | 0644, "canary", "text");
    frames_add_leaf(&frames, S_IFLNK, link, target);
    frames_add_entry(&frames, S_IFDIR | 0755, "b");
    frames_add_leaf(&frames, S_IFREG | 0644, "canary", "text");
    frames_add_text(&frames, FRAME_END, "");
    frames_add_text(&frames, FRAME_END, "");
    fuzz_seed(frames.data, frames.size);
}

void fuzz_start(void)
{
    struct landlock_ruleset_attr handled = {ALL_ACCESS};
    char path[PATH_MAX];
    struct error err;

    rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0) {
        puts("skipped: this kernel has no Landlock");
        exit(EXIT_SKIPPED);
    }
    text_format(path, sizeof path, "%s/yard", scratch_folder());
    text_format(destination, sizeof destination, "%s/destination", path);
    MUST((yard = folder_make(AT_FDCWD, path, 0700, &err)) >= 0);
    MUST(mkdir(destination, 0700) == 0 && file_replace(yard, "canary", "safe", 4, &err) == 0);

    struct landlock_path_beneath_attr allowed = {ALL_ACCESS, yard};
    MUST(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &allowed, 0) == 0);
    changes = inotify_init1(IN_NONBLOCK);
    MUST(inotify_add_watch(changes, path,
                           IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB) >= 0);
    make_seed("a", "..");
    make_seed("b", "../..");
    make_seed("canary", "../../canary");
    make_seed("a", "b/..");
}

static void ignore_link(void *context, const char *path, const char *target)
{
    (void)context;
    (void)path;
    (void)target;
}

static int check_link(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    struct open_how how = {O_PATH, .resolve = RESOLVE_BENEATH};
    AUTO_CLOSE int top = folder_open(yard, "destination");

    (void)info;
    (void)place;
    if (kind == FTW_SL) {
        AUTO_CLOSE int fd =
            (int)syscall(SYS_openat2, top, path + strlen(destination) + 1, &how, sizeof how);

        MUST(fd >= 0 || errno != EXDEV);
    }
    return 0;
}

/* Landlock binds only the thread that asks for it. */
static void *receive_confined(void *argument)
{
    const struct input *input = argument;
    struct tree_guard guard = {.leave_out = ignore_link};
    struct error err;

    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(syscall(SYS_landlock_restrict_self, rules, 0) == 0);
    for (int i = 0; i < 3; i++) {
        AUTO(channel_close) struct channel channel = CHANNEL_INIT;
        int fd = socket_holding(SOCK_STREAM, input->data, input->size);

        MUST(channel_open(&channel, fd, FRAME_MAX, &err) == 0);
        tree_receive_guarded(&channel, destination, NULL, MIB, &guard, &err);
        if (i == 0) {
            nftw(destination, check_link, 16, FTW_PHYS);
            guard.leave_out = NULL;
        }
    }
    return NULL;
}

/* Empties a folder, and checks what was in it. */
static void clear(int dir, const char *path)
{
    AUTO(folder_close) DIR *listing = folder_list(dir, path);
    struct stat info;

    MUST(listing);
    for (const char *name; (name = folder_next(listing));) {
        int inside = dirfd(listing);

        MUST(fstatat(inside, name, &info, AT_SYMLINK_NOFOLLOW) == 0);
        MUST(S_ISDIR(info.st_mode) || S_ISREG(info.st_mode) || S_ISLNK(info.st_mode));
        MUST(!S_ISREG(info.st_mode) || !(info.st_mode & (S_ISUID | S_ISGID)));
        if (S_ISDIR(info.st_mode)) {
            MUST(fchmodat(inside, name, 0700, 0) == 0);
            clear(inside, name);
        }
        MUST(unlinkat(inside, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0);
    }
}

void fuzz_one(struct input input)
{
    char event[sizeof(struct inotify_event) + NAME_MAX + 1];
    pthread_t thread;

    input = input_take(&input, FRAME_MAX);
    MUST(pthread_create(&thread, NULL, receive_confined, &input) == 0);
    MUST(pthread_join(thread, NULL) == 0);
    MUST(read(changes, event, sizeof event) < 0);
    clear(yard, "destination");
}
