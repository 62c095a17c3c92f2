#include "jailer/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "jailer/delegation.h"

#define MOUNT "/sys/fs/cgroup"
#define CPU_PERIOD_US 100000 /* the kernel's default */
#define REMOVE_WAIT_MS 10000

enum quantity {
    CPU_QUOTA,
    MEMORY,
    TASKS,
    ZERO,
};

struct setting {
    const char *file;
    enum quantity quantity;
    bool optional;
};

struct hierarchy {
    const char *folder;     /* under the mount */
    const char *controller; /* as /proc/self/cgroup names it; empty for version 2 */
    struct setting settings[4];
};

static const struct hierarchy unified[] = {
    {"",
     "",
     {{"cpu.max", CPU_QUOTA},
      {"memory.max", MEMORY},
      {"pids.max", TASKS},
      {"memory.swap.max", ZERO, true}}},
    {0},
};

/* The last two limit nothing, and may be absent. A service manager finds its processes there. */
static const struct hierarchy split[] = {
    {"/cpu", "cpu", {{"cpu.cfs_quota_us", CPU_QUOTA}}},
    {"/memory",
     "memory",
     {{"memory.limit_in_bytes", MEMORY}, {"memory.memsw.limit_in_bytes", MEMORY, true}}},
    {"/pids", "pids", {{"pids.max", TASKS}}},
    {"/systemd", "name=systemd"},
    {"/unified", ""},
    {0},
};

static const struct hierarchy *host_hierarchies(void)
{
    struct statfs info;

    return statfs(MOUNT, &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC ? unified : split;
}

static bool is_mounted(const struct hierarchy *hierarchy)
{
    char path[64];
    struct statfs info;

    text_format(path, sizeof path, MOUNT "%s", hierarchy->folder);
    return hierarchy == unified ||
           (statfs(path, &info) == 0 &&
            info.f_type == (hierarchy->controller[0] ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC));
}

static bool list_has(char *list, const char *wanted)
{
    for (const char *item; (item = strsep(&list, ","));) {
        if (strcmp(item, wanted) == 0)
            return true;
    }
    return false;
}

/* Each line of the file is "number:controllers:path". */
static int append_callers_path(struct cgroup_place *place, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text, err));
    for (char *line, *rest = (char *)text.data; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");

        char *controllers = strsep(&line, ":");
        if (line && list_has(controllers, place->hierarchy->controller)) {
            delegation_strip_leaf(line);
            text_append(place->path, sizeof place->path, "%s", strcmp(line, "/") == 0 ? "" : line);
            return 0;
        }
    }
    return error_set(err, ENOENT, "cannot find the caller's cgroup");
}

static int plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                bool limits_only, struct error *err)
{
    cgroup->count = 0;
    for (const struct hierarchy *one = host_hierarchies(); one->folder; one++) {
        struct cgroup_place *place = &cgroup->places[cgroup->count];
        bool limits = one->settings[0].file != NULL;

        if (limits && !is_mounted(one))
            return error_set(err, ENOENT, "no cgroup controller is mounted at " MOUNT "%s",
                             one->folder);
        if (!limits && (limits_only || !is_mounted(one)))
            continue;

        place->hierarchy = one;
        text_format(place->path, sizeof place->path, MOUNT "%s", one->folder);
        if (parent == CGROUP_UNDER_CALLER)
            TRY(append_callers_path(place, err));
        if (!text_append(place->path, sizeof place->path, "/dayfly%c%s",
                         parent == CGROUP_UNDER_CALLER ? '-' : '/', name))
            return error_set(err, ENAMETOOLONG, "the caller's cgroup has too long a path");
        cgroup->count++;
    }
    return 0;
}

int cgroup_plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                struct error *err)
{
    return plan(cgroup, name, parent, true, err);
}

static int apply(const struct cgroup_place *place, int dir, const struct cgroup_limits *limits,
                 struct error *err)
{
    const struct setting *settings = place->hierarchy->settings;
    const uint64_t values[] = {
        [CPU_QUOTA] = limits->cpu_percent * CPU_PERIOD_US / 100,
        [MEMORY] = limits->memory_bytes,
        [TASKS] = limits->tasks,
        [ZERO] = 0,
    };

    for (size_t i = 0; i < ARRAY_LEN(unified->settings) && settings[i].file; i++) {
        char text[24];

        text_format(text, sizeof text, "%" PRIu64, values[settings[i].quantity]);
        if (file_set(dir, settings[i].file, text, err) == 0)
            continue;

        /* Version 1 refuses a quota above an ancestor's, which then is the tighter limit. */
        bool capped = err->code == EINVAL && place->hierarchy == &split[0];
        if (!capped && !(err->code == ENOENT && settings[i].optional))
            return -1;
    }
    return 0;
}

static int create_place(const struct cgroup_place *place, const struct cgroup_limits *limits,
                        struct error *err)
{
    AUTO_CLOSE int dir = folder_make(AT_FDCWD, place->path, 0755, err);

    TRY(dir);
    if (apply(place, dir, limits, err) == 0)
        return 0;
    if (err->code != ENOENT || place->hierarchy != unified)
        return -1;
    TRY(delegation_grant(place->path, strlen(MOUNT), err));
    return apply(place, dir, limits, err);
}

int cgroup_create(const struct cgroup *cgroup, const struct cgroup_limits *limits,
                  struct error *err)
{
    for (unsigned i = 0; i < cgroup->count; i++) {
        if (create_place(&cgroup->places[i], limits, err) < 0)
            return error_wrap(err, "cannot make the cgroup %s", cgroup->places[i].path);
    }
    return 0;
}

int cgroup_remove(const char *path, struct error *err)
{
    int64_t deadline = deadline_in_ms(REMOVE_WAIT_MS);

    if (!text_after(path, MOUNT "/"))
        return error_set(err, EINVAL, "%s is no cgroup", path);
    while (rmdir(path) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_now() > deadline)
            return error_errno(err, "cannot remove the cgroup %s", path);
        usleep(2000);
    }
    delegation_revoke(path);
    return 0;
}

int cgroup_open_refuge(struct cgroup *cgroup, struct error *err)
{
    TRY(plan(cgroup, "helpers", CGROUP_UNDER_DAYFLY, false, err));
    for (unsigned i = 0; i < cgroup->count; i++) {
        AUTO_CLOSE int dir = folder_make(AT_FDCWD, cgroup->places[i].path, 0755, err);

        TRY(dir);
    }
    return 0;
}

/* Moving a process waits out a grace period. A thread that moves itself does not. */
static int enter_version_1(const struct cgroup *cgroup, struct error *err)
{
    for (unsigned i = 0; i < cgroup->count; i++) {
        char path[PATH_MAX];

        text_format(path, sizeof path, "%s/tasks", cgroup->places[i].path);
        if (cgroup->places[i].hierarchy->controller[0])
            TRY(file_set(AT_FDCWD, path, "0", err));
    }
    return 0;
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd, bool *is_child,
                  struct error *err)
{
    struct clone_args arguments = {.flags = flags | (pidfd ? CLONE_PIDFD : 0),
                                   .pidfd = (uintptr_t)pidfd,
                                   .exit_signal = SIGCHLD};
    AUTO_CLOSE int dir = -1;

    *is_child = false;
    for (unsigned i = 0; i < cgroup->count; i++) {
        if (cgroup->places[i].hierarchy->controller[0])
            continue;
        if ((dir = folder_open(AT_FDCWD, cgroup->places[i].path)) < 0)
            return error_errno(err, "cannot open the cgroup %s", cgroup->places[i].path);
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = (uint64_t)dir;
    }

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    *is_child = pid == 0;
    return *is_child ? enter_version_1(cgroup, err) : pid;
}
