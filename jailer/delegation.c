#include "jailer/delegation.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"

#define LEAF "dayfly-caller"
#define CONTROL "cgroup.subtree_control"
#define PROCESSES "cgroup.procs"
/* Moving all processes may take several rounds, because they can fork while they are being
 * moved. */
#define MOVE_ROUNDS 8

static int open_locked(const char *path)
{
    int dir = folder_open(AT_FDCWD, path);

    if (dir >= 0)
        TEMP_FAILURE_RETRY(flock(dir, LOCK_EX));
    return dir;
}

/* Moves the processes that the file `from` lists into the cgroup `to`. Returns false if there were
 * none. */
static bool move_processes(int dir, const char *from, const char *to)
{
    AUTO(blob_free) struct blob list = {0};
    struct error ignored;

    if (file_read(dir, from, MIB, &list, &ignored) < 0 || list.size == 0)
        return false;

    AUTO_CLOSE int target = folder_make(dir, to, 0755, &ignored);
    for (char *pid, *rest = (char *)list.data; (pid = strsep(&rest, "\n")) && pid[0];)
        file_set(target, PROCESSES, pid, &ignored);
    return true;
}

int delegation_enable(int dir, const char *controller, struct error *err)
{
    char change[NAME_MAX];

    text_format(change, sizeof change, "+%s", controller);
    return file_set(dir, CONTROL, change, err);
}

static int enable_for_children(const char *path, const char *controller, bool may_move,
                               struct error *err)
{
    AUTO_CLOSE int dir = open_locked(path);

    /* The root cgroup may keep its processes. It is the only one without a cgroup.type file. */
    may_move = may_move && faccessat(dir, "cgroup.type", F_OK, 0) == 0;
    for (int round = 0; may_move && round < MOVE_ROUNDS && move_processes(dir, PROCESSES, LEAF);
         round++)
        continue;
    if (delegation_enable(dir, controller, err) == 0)
        return 0;
    error_record_context(err, "%s cannot hand down the %s controller", path, controller);
    return error_hint(err, "run \"dayfly doctor\"");
}

int delegation_grant(const char *path, size_t root_length, const char *controller,
                     struct error *err)
{
    for (const char *end = path + root_length; end; end = strchr(end + 1, '/')) {
        char ancestor[PATH_MAX];

        text_format(ancestor, sizeof ancestor, "%.*s", (int)(end - path), path);
        TRY(enable_for_children(ancestor, controller, !strchr(end + 1, '/'), err));
    }
    return 0;
}

/* Locks the parent of `sibling` if it has a leaf, and otherwise returns -1. Any user can hold a
 * cgroup's lock and block this, so the lock is taken only when it is needed. */
static int lock_parent_of_leaf(const char *sibling)
{
    char parent[PATH_MAX];

    text_copy(parent, sizeof parent, sibling);

    AUTO_CLOSE int dir = folder_open(AT_FDCWD, dirname(parent));
    if (dir < 0 || faccessat(dir, LEAF, F_OK, 0) < 0)
        return -1;
    TEMP_FAILURE_RETRY(flock(dir, LOCK_EX));
    return fd_take(&dir);
}

void delegation_settle(const char *path)
{
    int dir = lock_parent_of_leaf(path);

    fd_close(&dir);
}

void delegation_revoke(const char *path)
{
    static const nlink_t with_one_child = 3;
    AUTO_CLOSE int dir = lock_parent_of_leaf(path);
    struct error ignored;
    struct stat info;

    if (dir < 0 || faccessat(dir, LEAF, F_OK, 0) < 0 || fstat(dir, &info) < 0 ||
        info.st_nlink != with_one_child ||
        file_set(dir, CONTROL, "-cpu -memory -pids", &ignored) < 0)
        return;
    for (int round = 0; round < MOVE_ROUNDS && unlinkat(dir, LEAF, AT_REMOVEDIR) < 0; round++)
        move_processes(dir, LEAF "/" PROCESSES, ".");
}

void delegation_strip_leaf(char *path)
{
    char *last = strrchr(path, '/');

    if (last && strcmp(last + 1, LEAF) == 0)
        *last = '\0';
}
