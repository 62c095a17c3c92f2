#include "sandbox/keeper/vmm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/keeper/vmm_client.h"
#include "sandbox/registry.h"

/* A VMM's uid is this plus its keeper's pid, which no other live process has. The range lies
 * above those that distributions give to users and to containers. */
#define FIRST_UID 0x70000000

#define CALL_PATIENCE_MS 30000
#define SAVE_PATIENCE_MS 600000
#define EXIT_PATIENCE_MS 5000

/* Beyond the guest's own: the VMM itself with full vsock backlogs; half a processor for its
 * devices; its main thread, KVM's threads and io_uring's workers; a layer's index. */
#define SPARE_MEMORY (128 * MIB)
#define SPARE_CPU_PERCENT 50
#define SPARE_TASKS 32
#define SPARE_FILE_SIZE (65 * MIB)

#define GUEST_CID 3
#define BOOT_ARGS                                                                            \
    "console=ttyS0 quiet reboot=k panic=-1 pci=off clocksource=kvm-clock cryptomgr.notests " \
    "audit=0 nowatchdog"

/* The VMM's descriptors. The requests below name them by number. */
enum {
    FD_NULL,
    FD_CONSOLE,
    FD_LOG,
    FD_API,
    FD_KVM,
    FD_VSOCK,
    FD_FILES, /* the start request's, from START_ROOT_DISK on */
};

static json_t *file_path(enum start_fd file)
{
    return json_sprintf("fd:%d", FD_FILES + (int)file - START_ROOT_DISK);
}

static int call(struct keeper *keeper, const char *route, json_t *body, const struct fd_list *fds,
                uint64_t patience_ms, struct error *err)
{
    if (vmm_send(keeper->api, route, body, fds, err) == 0 &&
        vmm_await(keeper->api, MIN(keeper->expiry, deadline_in_ms(patience_ms)), err) == 0)
        return 0;
    if (err->code == EPIPE &&
        io_wait(keeper->vmm.pidfd, POLLIN, deadline_in_ms(EXIT_PATIENCE_MS)) > 0)
        vmm_reap(keeper);
    if (err->code != EINVAL && err->code != EBADMSG) {
        keeper_end(keeper, false, "%s", err->message);
        error_record(err, ESRCH, "the sandbox has ended: %s", keeper->cause);
    }
    return -1;
}

static int put(struct keeper *keeper, const char *route, json_t *body, struct error *err)
{
    return call(keeper, route, body, NULL, CALL_PATIENCE_MS, err);
}

static int boot(struct keeper *keeper, struct error *err)
{
    const struct spec *spec = &keeper->spec;

    TRY(put(keeper, "PUT /machine-config",
            json_pack("{sI sI}", "vcpu_count", (json_int_t)spec->cpus, "mem_size_mib",
                      (json_int_t)spec->memory_mib),
            err));
    TRY(put(keeper, "PUT /boot-source",
            json_pack("{so so ss}", "kernel_image_path", file_path(START_KERNEL), "initrd_path",
                      file_path(START_INITRD), "boot_args", BOOT_ARGS),
            err));
    TRY(put(keeper, "PUT /drives/root",
            json_pack("{ss sb so so}", "drive_id", "root", "is_root_device", true, "path_on_host",
                      file_path(START_ROOT_DISK), "top", file_path(START_TOP_LAYER)),
            err));
    TRY(put(
        keeper, "PUT /vsock",
        json_pack("{si so}", "guest_cid", GUEST_CID, "uds_path", json_sprintf("fd:%d", FD_VSOCK)),
        err));
    TRY(put(keeper, "PUT /entropy", json_object(), err));
    return put(keeper, "PUT /actions", json_pack("{ss}", "action_type", "InstanceStart"), err);
}

static int restore(struct keeper *keeper, struct error *err)
{
    json_t *drive =
        json_pack("{ss so s[o] so}", "drive_id", "root", "path_on_host", file_path(START_ROOT_DISK),
                  "layers", file_path(START_BAKED_LAYER), "top", file_path(START_TOP_LAYER));

    return put(keeper, "PUT /snapshot/load",
               json_pack("{so so s[o] s{so} sb}", "snapshot_path", file_path(START_STATE),
                         "mem_file_path", file_path(START_MEMORY), "drive_overrides", drive,
                         "vsock_override", "uds_path", json_sprintf("fd:%d", FD_VSOCK), "resume_vm",
                         true),
               err);
}

/* Page tables, the host's and KVM's, take a share. A bake also writes all its memory to a file. */
static struct cgroup_limits limits_for(const struct spec *spec)
{
    uint64_t memory = spec->memory_mib * MIB;

    return (struct cgroup_limits){
        .cpu_percent = 100 * spec->cpus + SPARE_CPU_PERCENT,
        .memory_bytes = memory * (spec->boot ? 2 : 1) + memory / 64 + SPARE_MEMORY,
        .tasks = spec->cpus + SPARE_TASKS,
    };
}

/* Fills the places from FD_CONSOLE up to FD_FILES. */
static int open_vmm_ends(struct keeper *keeper, struct fd_list *own, struct error *err)
{
    int ends[2];

    *own = (struct fd_list){{-1, -1, -1, -1, -1, -1}, FD_FILES};
    TRY(console_log_open(&keeper->log, keeper->folder, &keeper->loop, &own->fds[FD_CONSOLE], err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "cannot make the VMM's socket");
    keeper->api = ends[0];
    own->fds[FD_API] = ends[1];

    if ((own->fds[FD_KVM] = open("/dev/kvm", O_RDWR | O_CLOEXEC)) < 0) {
        error_record_errno(err, "cannot open /dev/kvm");
        return error_hint(err, "run \"dayfly doctor\"");
    }
    return own->fds[FD_VSOCK] = socket_listen(keeper->folder, ENTRY_VSOCK, SOCK_STREAM, err);
}

static int spawn(struct keeper *keeper, struct error *err)
{
    static char *const arguments[] = {"dayfly-vmm", "--api-sock", "fd:3", "--kvm", "fd:4", NULL};
    const struct spec *spec = &keeper->spec;
    struct cgroup_limits limits = limits_for(spec);
    AUTO(fd_list_close) struct fd_list own = {0};
    struct cgroup cgroup;
    int fds[JAIL_FDS_MAX];

    _Static_assert(FD_API == 3 && FD_KVM == 4, "the arguments name them");
    TRY(cgroup_plan(&cgroup, spec->id,
                    spec->in_callers_cgroup ? CGROUP_UNDER_CALLER : CGROUP_UNDER_DAYFLY, err));
    TRY(registry_note_cgroup(keeper->folder, &cgroup, err));
    TRY(cgroup_create(&cgroup, &limits, err));
    TRY(open_vmm_ends(keeper, &own, err));

    size_t file_count = spec->fds.count - START_ROOT_DISK;
    memcpy(fds, own.fds, FD_FILES * sizeof *fds);
    memcpy(fds + FD_FILES, spec->fds.fds + START_ROOT_DISK, file_count * sizeof *fds);
    fds[FD_NULL] = STDIN_FILENO;

    struct jail jail = {
        .program = spec->fds.fds[START_VMM],
        .arguments = arguments,
        .fds = fds,
        .fd_count = FD_FILES + file_count,
        .uid = FIRST_UID + (uid_t)getpid(),
        .cgroup = &cgroup,
        .tasks_max = limits.tasks,
        .file_size_max =
            MAX(spec->disk_mib, spec->boot ? spec->memory_mib : 0) * MIB + SPARE_FILE_SIZE,
    };
    return jail_spawn(&jail, &keeper->vmm, err);
}

int vmm_start(struct keeper *keeper, struct error *err)
{
    TRY(spawn(keeper, err));
    return keeper->spec.boot ? boot(keeper, err) : restore(keeper, err);
}

/* The mark is there for all of the time in which the guest may be silent. */
int vmm_set_paused(struct keeper *keeper, bool paused, struct error *err)
{
    AUTO_CLOSE int mark =
        openat(keeper->folder, ENTRY_PAUSED, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (mark < 0)
        return error_errno(err, "cannot mark the sandbox as paused");

    int result =
        put(keeper, "PATCH /vm", json_pack("{ss}", "state", paused ? "Paused" : "Resumed"), err);
    if (result == 0)
        keeper->paused = paused;
    if (!keeper->paused)
        unlinkat(keeper->folder, ENTRY_PAUSED, 0);
    return result;
}

int vmm_save(struct keeper *keeper, const struct fd_list *files, struct error *err)
{
    static const char *const routes[] = {"PUT /descriptors/state", "PUT /descriptors/memory"};

    if (files->count != ARRAY_LEN(routes))
        return error_set(err, EINVAL, "saving takes two files");
    TRY(vmm_set_paused(keeper, true, err));
    for (size_t i = 0; i < ARRAY_LEN(routes); i++)
        TRY(call(keeper, routes[i], json_object(), &(struct fd_list){{files->fds[i]}, 1},
                 CALL_PATIENCE_MS, err));
    return call(keeper, "PUT /snapshot/create",
                json_pack("{ss ss}", "snapshot_path", "fd:state", "mem_file_path", "fd:memory"),
                NULL, SAVE_PATIENCE_MS, err);
}

static int reap(struct keeper *keeper)
{
    int status = 0;

    TEMP_FAILURE_RETRY(waitpid(keeper->vmm.pid, &status, 0));
    keeper->vmm.pid = 0;
    return status;
}

void vmm_reap(struct keeper *keeper)
{
    const char *news = keeper->log.vmm.notable;
    const char *detail = keeper->log.console.notable;
    int status = reap(keeper);

    console_log_drain(&keeper->log);
    if (WIFSIGNALED(status))
        keeper_end(keeper, false, "its VMM was killed by SIG%s",
                   sigabbrev_np(WTERMSIG(status)) ?: "RT");
    else if (WEXITSTATUS(status) != 0)
        keeper_end(keeper, false, "its VMM failed: %s", news);
    else if (detail[0])
        keeper_end(keeper, false, "%s: %s", news, detail);
    else
        keeper_end(keeper, !strstr(news, "panicked"), "%s", news);
}

void vmm_kill(struct keeper *keeper)
{
    if (keeper->vmm.pid > 0) {
        kill(keeper->vmm.pid, SIGKILL);
        reap(keeper);
    }
}
