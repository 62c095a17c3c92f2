#include "jailer/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/clone.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "jailer/delegation.h"

#define MOUNT "/sys/fs/cgroup"
#define REMOVE_WAIT_MS 10000
#define CHILD_STACK_SIZE (256 * KIB)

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

static const struct controller {
    const char *name;
    struct setting version_1[2], version_2[2];
} controllers[] = {
    {"cpu", {{"cpu.cfs_quota_us", CPU_QUOTA}}, {{"cpu.max", CPU_QUOTA}}},
    {"memory",
     {{"memory.limit_in_bytes", MEMORY}, {"memory.memsw.limit_in_bytes", MEMORY, true}},
     {{"memory.max", MEMORY}, {"memory.swap.max", ZERO, true}}},
    {"pids", {{"pids.max", TASKS}}, {{"pids.max", TASKS}}},
};

#define ALL_CONTROLLERS ((1U << ARRAY_LEN(controllers)) - 1)

/* The places where hosts mount cgroup hierarchies. Each controller is used in the first mounted
 * hierarchy that can have it. */
static const struct hierarchy {
    const char *mount;
    const char *name;     /* as in /proc/self/cgroup; empty for cgroup v2 */
    unsigned controllers; /* a bit for each entry of controllers[] */
} hierarchies[] = {
    {MOUNT, "", ALL_CONTROLLERS},          {MOUNT "/cpu", "cpu", 1U << 0},
    {MOUNT "/memory", "memory", 1U << 1},  {MOUNT "/pids", "pids", 1U << 2},
    {MOUNT "/systemd", "name=systemd", 0}, {MOUNT "/unified", "", ALL_CONTROLLERS},
};

static bool is_version_1(const struct hierarchy *hierarchy)
{
    return hierarchy->name[0] != '\0';
}

static bool is_mounted(const struct hierarchy *hierarchy)
{
    struct statfs info;

    return statfs(hierarchy->mount, &info) == 0 &&
           info.f_type == (is_version_1(hierarchy) ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC);
}

static bool list_has(char *list, const char *wanted)
{
    for (const char *item; (item = strsep(&list, ","));) {
        if (strcmp(item, wanted) == 0)
            return true;
    }
    return false;
}

/* Appends the path of the caller's own cgroup. Each line of /proc/self/cgroup has the form
 * "number:controllers:path". */
static int append_callers_path(struct cgroup_place *place, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    TRY(file_read(AT_FDCWD, "/proc/self/cgroup", 64 * KIB, &text, err));
    for (char *line, *rest = (char *)text.data; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");

        char *names = strsep(&line, ":");
        if (line && list_has(names, place->hierarchy->name)) {
            delegation_strip_leaf(line);
            text_append(place->path, sizeof place->path, "%s", strcmp(line, "/") == 0 ? "" : line);
            return 0;
        }
    }
    return error_set(err, ENOENT, "cannot find the caller's cgroup");
}

/* The helpers' cgroup also gets a directory in hierarchies that limit nothing, because a service
 * manager uses those to find a service's processes. */
static int plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                bool is_for_helpers, struct error *err)
{
    char separator = parent == CGROUP_UNDER_CALLER || is_for_helpers ? '-' : '/';
    unsigned unplaced = ALL_CONTROLLERS;

    cgroup->count = 0;
    for (const struct hierarchy *one = hierarchies; one < hierarchies + ARRAY_LEN(hierarchies);
         one++) {
        struct cgroup_place *place = &cgroup->places[cgroup->count];

        if ((!is_for_helpers && !(one->controllers & unplaced)) || !is_mounted(one))
            continue;
        place->hierarchy = one;
        place->controllers = one->controllers & unplaced;
        unplaced &= ~one->controllers;
        text_copy(place->path, sizeof place->path, one->mount);
        if (parent == CGROUP_UNDER_CALLER)
            TRY(append_callers_path(place, err));
        if (!text_append(place->path, sizeof place->path, "/dayfly%c%s", separator, name))
            return error_set(err, ENAMETOOLONG, "the caller's cgroup has too long a path");
        cgroup->count++;
        if (one == hierarchies)
            break;
    }
    if (unplaced)
        return error_set(err, ENOTSUP, "the cgroup controller \"%s\" is not mounted under " MOUNT,
                         controllers[__builtin_ctz(unplaced)].name);
    return 0;
}

int cgroup_plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                struct error *err)
{
    return plan(cgroup, name, parent, false, err);
}

static int apply(int dir, const struct setting *setting, const struct cgroup_limits *limits,
                 struct error *err)
{
    const uint64_t values[] = {
        [CPU_QUOTA] = limits->cpu_percent * CGROUP_CPU_PERIOD_US / 100,
        [MEMORY] = limits->memory_bytes,
        [TASKS] = limits->tasks,
        [ZERO] = 0,
    };
    char text[24];

    text_format(text, sizeof text, "%" PRIu64, values[setting->quantity]);
    if (!setting->file || file_set(dir, setting->file, text, err) == 0)
        return 0;

    /* cgroup v1 refuses a CPU quota above an ancestor's. The ancestor's is then the tighter
     * limit. */
    bool capped = err->code == EINVAL && setting == controllers[0].version_1;
    return capped || (err->code == ENOENT && setting->optional) ? 0 : -1;
}

static int create_place(const struct cgroup_place *place, const struct cgroup_limits *limits,
                        struct error *err)
{
    AUTO_CLOSE int dir = folder_make(AT_FDCWD, place->path, 0755, err);
    bool version_1 = is_version_1(place->hierarchy);

    TRY(dir);
    delegation_settle(place->path);
    for (size_t i = 0; i < ARRAY_LEN(controllers); i++) {
        const struct setting *settings =
            version_1 ? controllers[i].version_1 : controllers[i].version_2;

        if (!(place->controllers >> i & 1))
            continue;
        if (!version_1 && faccessat(dir, settings[0].file, F_OK, 0) < 0)
            TRY(delegation_grant(place->path, strlen(place->hierarchy->mount), controllers[i].name,
                                 err));
        TRY(apply(dir, &settings[0], limits, err));
        TRY(apply(dir, &settings[1], limits, err));
    }
    return 0;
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

/* cgroup v1 requires the limit with swap to be at least the limit without. So the limit with swap
 * is written both first, which works for an increase, and last, which works for a decrease. */
int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, struct error *err)
{
    const struct controller *memory = &controllers[1];
    struct cgroup_limits limits = {.memory_bytes = bytes};

    for (const struct cgroup_place *place = cgroup->places; place < cgroup->places + cgroup->count;
         place++) {
        if (!(place->controllers >> (memory - controllers) & 1))
            continue;

        AUTO_CLOSE int dir = folder_open(AT_FDCWD, place->path);
        if (!is_version_1(place->hierarchy))
            return apply(dir, &memory->version_2[0], &limits, err);
        apply(dir, &memory->version_1[1], &limits, err);
        TRY(apply(dir, &memory->version_1[0], &limits, err));
        TRY(apply(dir, &memory->version_1[1], &limits, err));
    }
    return 0;
}

/* Linux 6.12 can free a throttled cgroup just as another processor unthrottles it. The freed run
 * queue then stays on the scheduler's list, and the host crashes. Writing the quota again
 * unthrottles the cgroup at once. Lifting the quota would too, but lifting a host's last one
 * patches the kernel's code, and the next create would wait while that is undone. */
static void unthrottle(const char *path)
{
    const struct controller *cpu = &controllers[0];
    const char *files[] = {cpu->version_2[0].file, cpu->version_1[0].file};
    AUTO_CLOSE int dir = folder_open(AT_FDCWD, path);
    struct error ignored;

    for (size_t i = 0; i < ARRAY_LEN(files); i++) {
        AUTO(blob_free) struct blob quota = {0};

        if (file_read(dir, files[i], 64, &quota, &ignored) == 0)
            file_set(dir, files[i], (const char *)quota.data, &ignored);
    }
}

int cgroup_remove(const char *path, struct error *err)
{
    int64_t deadline = deadline_in_ms(REMOVE_WAIT_MS);

    if (!text_after(path, MOUNT "/"))
        return error_set(err, EINVAL, "%s is no cgroup", path);
    for (unthrottle(path); rmdir(path) < 0 && errno != ENOENT; unthrottle(path)) {
        if (errno != EBUSY || clock_now() > deadline)
            return error_errno(err, "cannot remove the cgroup %s", path);
        usleep(2000);
    }
    delegation_revoke(path);
    return 0;
}

int cgroup_open_helpers(struct cgroup *cgroup, struct error *err)
{
    TRY(plan(cgroup, "helpers", CGROUP_UNDER_DAYFLY, true, err));
    for (unsigned i = 0; i < cgroup->count; i++) {
        AUTO_CLOSE int dir = folder_make(AT_FDCWD, cgroup->places[i].path, 0755, err);

        TRY(dir);
    }
    return 0;
}

/* This writes to "tasks", because moving a whole process waits for an RCU grace period, while a
 * thread that moves itself does not. */
static int enter_version_1(const struct cgroup *cgroup, struct error *err)
{
    for (unsigned i = 0; i < cgroup->count; i++) {
        char path[PATH_MAX];

        text_format(path, sizeof path, "%s/tasks", cgroup->places[i].path);
        if (is_version_1(cgroup->places[i].hierarchy))
            TRY(file_set(AT_FDCWD, path, "0", err));
    }
    return 0;
}

/* Fills in the arguments of a clone3 into the cgroup. They borrow `*dir`, which stays -1 under
 * cgroup v1. */
static int prepare_clone(struct clone_args *arguments, int *dir, const struct cgroup *cgroup,
                         uint64_t flags, int *pidfd, struct error *err)
{
    *arguments = (struct clone_args){.flags = flags | (pidfd ? CLONE_PIDFD : 0),
                                     .pidfd = (uintptr_t)pidfd,
                                     .exit_signal = SIGCHLD};
    for (unsigned i = 0; i < cgroup->count; i++) {
        if (is_version_1(cgroup->places[i].hierarchy))
            continue;
        if ((*dir = folder_open(AT_FDCWD, cgroup->places[i].path)) < 0)
            return error_errno(err, "cannot open the cgroup %s", cgroup->places[i].path);
        arguments->flags |= CLONE_INTO_CGROUP;
        arguments->cgroup = (uint64_t)*dir;
    }
    return 0;
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd, bool *is_child,
                  struct error *err)
{
    struct clone_args arguments;
    AUTO_CLOSE int dir = -1;

    *is_child = false;
    TRY(prepare_clone(&arguments, &dir, cgroup, flags, pidfd, err));

    pid_t pid = (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
    if (pid < 0)
        return error_errno(err, "cannot start a process");
    *is_child = pid == 0;
    return *is_child ? enter_version_1(cgroup, err) : pid;
}

int cgroup_daemonize(const struct cgroup *cgroup, struct error *err)
{
    struct clone_args arguments;
    AUTO_CLOSE int dir = -1;

    TRY(prepare_clone(&arguments, &dir, cgroup, 0, NULL, err));
    if (clone_and_exit(arguments) < 0)
        return error_errno(err, "cannot start a process");
    return enter_version_1(cgroup, err);
}

struct vfork_child {
    const struct cgroup *cgroup;
    cgroup_child_fn *run;
    void *context;
    struct error *err;
    bool failed;
};

static _Noreturn void run_vfork_child(void *context)
{
    struct vfork_child *child = context;

    if (enter_version_1(child->cgroup, child->err) == 0)
        child->run(child->context, child->err);
    child->failed = true;
    syscall(SYS_exit, EXIT_FAILURE);
    __builtin_unreachable();
}

int cgroup_vfork(const struct cgroup *cgroup, uint64_t flags, cgroup_child_fn *run, void *context,
                 pid_t *pid, int *pidfd, struct error *err)
{
    static _Alignas(16) uint8_t stack[CHILD_STACK_SIZE];
    struct vfork_child child = {cgroup, run, context, err};
    struct clone_args arguments;
    AUTO_CLOSE int dir = -1;

    *pid = -1;
    TRY(prepare_clone(&arguments, &dir, cgroup, flags | CLONE_VFORK, pidfd, err));
    arguments.stack = (uintptr_t)stack;
    arguments.stack_size = sizeof stack;
    if ((*pid = clone_sharing_memory(arguments, run_vfork_child, &child)) < 0)
        return error_errno(err, "cannot start a process");
    return child.failed ? -1 : 0;
}
