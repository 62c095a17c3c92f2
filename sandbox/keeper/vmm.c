#include "sandbox/keeper/vmm.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "sandbox/keeper/confinement.h"
#include "sandbox/keeper/vmm_client.h"
#include "sandbox/registry.h"

#define CALL_PATIENCE_MS 30000
#define SAVE_PATIENCE_MS 600000
#define EXIT_PATIENCE_MS 5000

#define SPARE_FILE_SIZE (65 * MIB) /* a layer's index */
#define OPEN_FILES_MAX 1024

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
    FD_TAP,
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

/* The kernel hands the settings that it does not know to the agent, as variables. */
static json_t *boot_args(void)
{
    return json_sprintf(BOOT_ARGS " dayfly_address=%s dayfly_netmask=%s dayfly_router=%s",
                        address_format(GUEST_ADDRESS).text,
                        address_format(range_mask((struct range){.prefix = LINK_PREFIX})).text,
                        address_format(ROUTER_ADDRESS).text);
}

static json_t *interface(void)
{
    return json_pack("{ss so}", "iface_id", "eth0", "host_dev_name", json_sprintf("fd:%d", FD_TAP));
}

static int boot(struct keeper *keeper, struct error *err)
{
    const struct spec *spec = &keeper->spec;

    TRY(put(keeper, "PUT /machine-config",
            json_pack("{sI sI}", "vcpu_count", (json_int_t)spec->cpus, "mem_size_mib",
                      (json_int_t)spec->memory_mib),
            err));
    TRY(put(keeper, "PUT /boot-source",
            json_pack("{so so so}", "kernel_image_path", file_path(START_KERNEL), "initrd_path",
                      file_path(START_INITRD), "boot_args", boot_args()),
            err));
    TRY(put(keeper, "PUT /drives/root",
            json_pack("{ss sb so so}", "drive_id", "root", "is_root_device", true, "path_on_host",
                      file_path(START_ROOT_DISK), "top", file_path(START_TOP_LAYER)),
            err));
    TRY(put(
        keeper, "PUT /vsock",
        json_pack("{si so}", "guest_cid", GUEST_CID, "uds_path", json_sprintf("fd:%d", FD_VSOCK)),
        err));

    json_t *ethernet = interface();
    json_object_set_new(ethernet, "guest_mac", json_string(GUEST_MAC));
    TRY(put(keeper, "PUT /network-interfaces/eth0", ethernet, err));
    TRY(put(keeper, "PUT /entropy", json_object(), err));
    return put(keeper, "PUT /actions", json_pack("{ss}", "action_type", "InstanceStart"), err);
}

static int restore(struct keeper *keeper, struct error *err)
{
    json_t *drive =
        json_pack("{ss so s[o] so}", "drive_id", "root", "path_on_host", file_path(START_ROOT_DISK),
                  "layers", file_path(START_BAKED_LAYER), "top", file_path(START_TOP_LAYER));

    return put(keeper, "PUT /snapshot/load",
               json_pack("{so so s[o] s[o] s{so} sb}", "snapshot_path", file_path(START_STATE),
                         "mem_file_path", file_path(START_MEMORY), "drive_overrides", drive,
                         "network_overrides", interface(), "vsock_override", "uds_path",
                         json_sprintf("fd:%d", FD_VSOCK), "resume_vm", true),
               err);
}

/* Fills the places from FD_CONSOLE up to FD_FILES. */
static int open_vmm_ends(struct keeper *keeper, struct fd_list *own, struct error *err)
{
    int ends[2];

    *own = (struct fd_list){{-1, -1, -1, -1, -1, -1, -1}, FD_FILES};
    own->fds[FD_TAP] = fd_take(&keeper->egress.network.tap);
    TRY(own->fds[FD_CONSOLE] = logs_open_pipe(&keeper->logs, LOG_OF_CONSOLE, err));
    TRY(own->fds[FD_LOG] = logs_open_pipe(&keeper->logs, LOG_OF_VMM, err));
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
    AUTO(fd_list_close) struct fd_list own = {0};
    int fds[JAIL_FDS_MAX];

    _Static_assert(FD_API == 3 && FD_KVM == 4, "the arguments name them");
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
        .open_files_max = OPEN_FILES_MAX,
        .file_size_max =
            MAX(spec->disk_mib, spec->boot ? spec->memory_mib : 0) * MIB + SPARE_FILE_SIZE,
    };
    return confinement_spawn(keeper, INMATE_VMM, &jail, &keeper->vmm, err);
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

void vmm_reap(struct keeper *keeper)
{
    const char *news = keeper->logs.sources[LOG_OF_VMM].notable;
    const char *detail = keeper->logs.sources[LOG_OF_CONSOLE].notable;
    int status = prisoner_reap(&keeper->vmm);

    logs_drain(&keeper->logs, LOG_OF_CONSOLE);
    logs_drain(&keeper->logs, LOG_OF_VMM);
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
