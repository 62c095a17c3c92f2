#include "keeper/vmm.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/accounting.h"
#include "keeper/confinement.h"
#include "keeper/memory_sources.h"
#include "keeper/vmm_client.h"
#include "store/nameless.h"

#define CALL_TIMEOUT_MS 30000
#define BOOT_TIMEOUT_MS 120000 /* to load a kernel on a slow host */
#define SAVE_TIMEOUT_MS 600000
#define EXIT_TIMEOUT_MS 5000

#define SPARE_FILE_SIZE (65 * MIB) /* room for a layer's index */
#define OPEN_FILES_MAX 1024

#define GUEST_CID 3
#define BOOT_ARGS                                                                    \
    "console=ttyS0 quiet reboot=k panic=-1 clocksource=kvm-clock cryptomgr.notests " \
    "audit=0 nowatchdog i8042.nokbd"

/* The VMM's descriptors. The requests below name them by number. */
enum {
    FD_NULL,
    FD_CONSOLE,
    FD_LOG,
    FD_API,
    FD_KVM,
    FD_DISK_FULL,
    FD_PROC_SELF,
    FD_VSOCK,
    FD_TAP,
    FD_TOP,
    FD_STATE,
    FD_KERNEL = FD_STATE,
    FD_MEMORY,
    FD_INITRD = FD_MEMORY,
    /* The layers of memory follow, then the disk's image and layers, and then the optional
     * descriptors of memory_sources.h. */
};

_Static_assert(FD_MEMORY + 2 * SNAPSHOT_STACK_MAX + 3 <= JAIL_FDS_MAX, "the jail takes them all");

static json_t *fd_path(size_t fd)
{
    return json_sprintf("fd:%zu", fd);
}

static json_t *layer_paths(size_t image, const struct fd_list *stack)
{
    json_t *paths = json_array();

    for (size_t i = 1; i < stack->count; i++)
        json_array_append_new(paths, fd_path(image + i));
    return paths;
}

static json_t *drive(const struct snapshot *from)
{
    size_t image = FD_MEMORY + from->memory.count;

    return json_pack("{ss so so so}", "drive_id", VMM_DRIVE, "path_on_host", fd_path(image),
                     "layers", layer_paths(image, &from->disk), "top", fd_path(FD_TOP));
}

static int call(struct keeper *keeper, const char *route, json_t *body, const struct fd_list *fds,
                uint64_t timeout_ms, struct error *err)
{
    if (vmm_send(keeper->api, route, body, fds, err) == 0 &&
        vmm_await(keeper->api, MIN(keeper->expiry, deadline_in_ms(timeout_ms)), err) == 0)
        return 0;
    if (err->code == EPIPE &&
        io_wait(keeper->vmm.pidfd, POLLIN, deadline_in_ms(EXIT_TIMEOUT_MS)) > 0)
        vmm_reap(keeper);
    if (err->code != EINVAL && err->code != EBADMSG && err->code != ENOSPC) {
        keeper_end(keeper, false, "%s", err->message);
        error_record(err, ESRCH, "the sandbox has %s: %s", keeper->persistent ? "stopped" : "ended",
                     keeper->cause);
    }
    return -1;
}

int vmm_put(struct keeper *keeper, const char *route, json_t *body, struct error *err)
{
    return call(keeper, route, body, NULL, CALL_TIMEOUT_MS, err);
}

int vmm_hand(struct keeper *keeper, const char *name, int fd, struct error *err)
{
    char route[64];

    text_format(route, sizeof route, "PUT /descriptors/%s", name);
    return call(keeper, route, json_object(), &(struct fd_list){{fd}, 1}, CALL_TIMEOUT_MS, err);
}

int vmm_hand_new_file(struct keeper *keeper, const char *name, struct error *err)
{
    AUTO_CLOSE int file = nameless_make(keeper->files[START_DISKS], err);

    TRY(file);
    TRY(vmm_hand(keeper, name, file, err));
    return file_reopen(file, err);
}

/* The kernel hands the settings that it does not know to the agent, as variables. */
static json_t *boot_args(void)
{
    return json_sprintf(BOOT_ARGS " dayfly_address=%s dayfly_netmask=%s dayfly_router=%s",
                        address_format(GUEST_ADDRESS).text,
                        address_format(range_mask((struct range){.prefix = LINK_PREFIX})).text,
                        address_format(ROUTER_ADDRESS).text);
}

/* `mac` is NULL for a restore, whose saved state has the address. */
static json_t *interface(const char *mac)
{
    return json_pack("{ss so ss*}", "iface_id", "eth0", "host_dev_name", fd_path(FD_TAP),
                     "guest_mac", mac);
}

static int boot(struct keeper *keeper, struct error *err)
{
    const struct sandbox_spec *spec = &keeper->frozen.spec;
    const char *level =
        keeper->start.cpu_level == CPU_HOST ? NULL : cpu_level_names[keeper->start.cpu_level];

    TRY(vmm_put(keeper, "PUT /machine-config",
                json_pack("{sI sI ss* sb sb}", "vcpu_count", (json_int_t)spec->cpus, "mem_size_mib",
                          (json_int_t)spec->memory_mib, "cpu_level", level, "track_dirty_pages",
                          keeper->start.cold, "split_windows", true),
                err));
    TRY(vmm_put(keeper, "PUT /boot-source",
                json_pack("{so so so}", "kernel_image_path", fd_path(FD_KERNEL), "initrd_path",
                          fd_path(FD_INITRD), "boot_args", boot_args()),
                err));

    json_t *root = drive(&keeper->frozen);
    json_object_set_new(root, "is_root_device", json_true());
    json_object_set_new(root, "io_engine", json_string("Async"));
    json_object_set_new(root, "cache_type", json_string("Writeback"));
    TRY(vmm_put(keeper, "PUT /drives/" VMM_DRIVE, root, err));
    TRY(vmm_put(keeper, "PUT /vsock",
                json_pack("{si so}", "guest_cid", GUEST_CID, "uds_path", fd_path(FD_VSOCK)), err));
    TRY(vmm_put(keeper, "PUT /network-interfaces/eth0", interface(GUEST_MAC), err));
    TRY(vmm_put(keeper, "PUT /entropy", json_object(), err));
    TRY(vmm_put(keeper, "PUT /balloon",
                json_pack("{si sb sb}", "amount_mib", 0, "deflate_on_oom", false,
                          "free_page_reporting", true),
                err));
    return call(keeper, "PUT /actions", json_pack("{ss}", "action_type", "InstanceStart"), NULL,
                BOOT_TIMEOUT_MS, err);
}

static int restore(struct keeper *keeper, struct error *err)
{
    const struct snapshot *from = &keeper->frozen;
    json_t *body = json_pack("{so so so s[o] s[o] s{so} sb sb}", "snapshot_path", fd_path(FD_STATE),
                             "mem_file_path", fd_path(FD_MEMORY), "mem_layers",
                             layer_paths(FD_MEMORY, &from->memory), "drive_overrides", drive(from),
                             "network_overrides", interface(NULL), "vsock_override", "uds_path",
                             fd_path(FD_VSOCK), "track_dirty_pages", true, "resume_vm", true);

    json_object_update(body, keeper->load_options);
    return vmm_put(keeper, "PUT /snapshot/load", body, err);
}

/* Opens the descriptors that the VMM gets, from FD_CONSOLE to FD_STATE. The keeper keeps only a
 * read-only descriptor of the top. */
static int open_vmm_ends(struct keeper *keeper, const char *vsock, struct fd_list *own,
                         struct error *err)
{
    int ends[2];

    *own = (struct fd_list){{[0 ... FD_STATE] = -1}, FD_MEMORY};
    own->fds[FD_TOP] = fd_take(&keeper->files[START_TOP_LAYER]);
    own->fds[FD_STATE] = fd_take(&keeper->frozen.state);
    own->fds[FD_TAP] = fd_take(&keeper->egress.vmm_end);
    TRY(keeper->top = file_reopen(own->fds[FD_TOP], err));
    TRY(own->fds[FD_CONSOLE] = logs_share_pipe(&keeper->logs, LOG_OF_CONSOLE, err));
    TRY(own->fds[FD_LOG] = logs_share_pipe(&keeper->logs, LOG_OF_VMM, err));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, "cannot make the VMM's socket");
    keeper->api = ends[0];
    own->fds[FD_API] = ends[1];

    if ((own->fds[FD_KVM] = open("/dev/kvm", O_RDWR | O_CLOEXEC)) < 0) {
        error_record_errno(err, "cannot open /dev/kvm");
        return error_hint(err, "run \"dayfly doctor\"");
    }
    return own->fds[FD_VSOCK] = socket_listen(keeper->folder, vsock, SOCK_STREAM, err);
}

/* Passes the descriptor on, unless it is -1, and names it in the request to restore. */
static void add_load_option(struct keeper *keeper, struct fd_list *all, const char *field, int fd)
{
    if (fd < 0)
        return;
    json_object_set_new(keeper->load_options, field, fd_path(all->count));
    all->fds[all->count++] = fd;
}

static int spawn_with(struct keeper *keeper, struct fd_list all, int userfaultfd, struct error *err)
{
    const struct sandbox_spec *spec = &keeper->frozen.spec;
    char reserve[24], device[16];
    char *const arguments[] = {"dayfly-vmm",
                               "--sandboxed",
                               "--api-sock",
                               "fd:3",
                               "--kvm",
                               "fd:4",
                               "--disk-full-event",
                               "fd:5",
                               "--proc-self",
                               "fd:6",
                               "--disk-reserve",
                               reserve,
                               userfaultfd < 0 ? NULL : "--userfaultfd",
                               device,
                               NULL};

    _Static_assert(FD_API == 3 && FD_KVM == 4 && FD_DISK_FULL == 5 && FD_PROC_SELF == 6,
                   "the arguments name them");
    text_format(reserve, sizeof reserve, "%" PRIu64, keeper->start.disk_reserve);
    text_format(device, sizeof device, "fd:%zu", all.count);
    if (userfaultfd >= 0)
        all.fds[all.count++] = userfaultfd;

    struct jail jail = {
        .program = keeper->files[START_VMM],
        .arguments = arguments,
        .fds = all.fds,
        .fd_count = all.count,
        .proc_self_fd = FD_PROC_SELF,
        .network = JAIL_NETWORK_SHARED,
        .open_files_max = OPEN_FILES_MAX,
        .file_size_max =
            MAX(spec->disk_mib, keeper->start.boot ? spec->memory_mib : 0) * MIB + SPARE_FILE_SIZE,
    };
    return confinement_spawn(keeper, JAILED_VMM, &jail, &keeper->vmm, err);
}

int vmm_spawn(struct keeper *keeper, const char *vsock, struct error *err)
{
    AUTO(memory_sources_close) struct memory_sources sources;
    AUTO(fd_list_close) struct fd_list own = {0};

    TRY(memory_sources_open(&sources, keeper, err));
    TRY(open_vmm_ends(keeper, vsock, &own, err));

    struct fd_list all = own;
    all.fds[FD_NULL] = STDIN_FILENO;
    TRY(all.fds[FD_DISK_FULL] = disk_watch_open(keeper, err));
    fd_list_extend(&all, &keeper->frozen.memory);
    fd_list_extend(&all, &keeper->frozen.disk);
    keeper->load_options = json_object();
    add_load_option(keeper, &all, "mem_huge_layer", sources.huge_layer);
    add_load_option(keeper, &all, "mem_layer_writer", sources.writer);
    return spawn_with(keeper, all, sources.userfaultfd, err);
}

/* A guest that boots starts with memory that is all zeros. Its memory layers therefore lie over an
 * empty image, which replaces the initrd at the bottom of the stack. */
static int make_blank_memory(struct keeper *keeper, struct error *err)
{
    AUTO_CLOSE int image = nameless_make(keeper->files[START_DISKS], err);

    TRY(image);
    if (ftruncate(image, (off_t)(keeper->frozen.spec.memory_mib * MIB)) < 0)
        return error_errno(err, "cannot make a file in the store");
    fd_close(&keeper->frozen.memory.fds[0]);
    return keeper->frozen.memory.fds[0] = file_reopen(image, err);
}

int vmm_start(struct keeper *keeper, struct error *err)
{
    if (keeper->start.cold)
        TRY(make_blank_memory(keeper, err));
    return keeper->start.cold || keeper->start.boot ? boot(keeper, err) : restore(keeper, err);
}

int vmm_set_state(struct keeper *keeper, const char *state, struct error *err)
{
    return vmm_put(keeper, "PATCH /vm", json_pack("{ss}", "state", state), err);
}

/* The mark is set before a pause and removed after a resume, so it covers all the time in which the
 * guest may not answer. */
int vmm_set_paused(struct keeper *keeper, bool paused, struct error *err)
{
    TRY(keeper_set_mark(keeper, ENTRY_PAUSED, true, err));

    int result = vmm_set_state(keeper, paused ? "Paused" : "Resumed", err);
    if (result == 0)
        keeper->paused = paused;
    if (!keeper->paused)
        keeper_set_mark(keeper, ENTRY_PAUSED, false, err);
    return result;
}

int vmm_save(struct keeper *keeper, const struct fd_list *files, struct error *err)
{
    if (files->count != 2)
        return error_set(err, EINVAL, "saving takes two files");
    TRY(vmm_set_paused(keeper, true, err));
    TRY(vmm_hand(keeper, "state", files->fds[0], err));
    TRY(vmm_hand(keeper, "memory", files->fds[1], err));
    return call(keeper, "PUT /snapshot/create",
                json_pack("{ss ss}", "snapshot_path", "fd:state", "mem_file_path", "fd:memory"),
                NULL, SAVE_TIMEOUT_MS, err);
}

void vmm_reap(struct keeper *keeper)
{
    const char *vmm_message = keeper->logs.sources[LOG_OF_VMM].notable;
    const char *detail = keeper->logs.sources[LOG_OF_CONSOLE].notable;

    usage_note_exit(keeper);

    int status = jailed_process_reap(&keeper->vmm);
    logs_drain(&keeper->logs, LOG_OF_CONSOLE);
    logs_drain(&keeper->logs, LOG_OF_VMM);
    if (WIFSIGNALED(status) && accounting_saw_oom_kill(&keeper->cgroup))
        keeper_end(keeper, false, "the host ran out of memory, and its kernel killed the VMM");
    else if (WIFSIGNALED(status))
        keeper_end(keeper, false, "its VMM was killed by SIG%s",
                   sigabbrev_np(WTERMSIG(status)) ?: "RT");
    else if (WEXITSTATUS(status) != 0)
        keeper_end(keeper, false, "its VMM failed with status %d%s%s", WEXITSTATUS(status),
                   vmm_message[0] ? ": " : "", vmm_message);
    else if (detail[0])
        keeper_end(keeper, false, "%s: %s", vmm_message, detail);
    else
        keeper_end(keeper, !strstr(vmm_message, "panicked"), "%s", vmm_message);
}

static void on_vmm_exit(struct watch *watch, uint32_t events)
{
    struct keeper *keeper = CONTAINER_OF(watch, struct keeper, vmm_exit);

    (void)events;
    if (keeper->vmm.pid > 0)
        vmm_reap(keeper);
}

int vmm_watch_exit(struct keeper *keeper, struct error *err)
{
    loop_watch(&keeper->loop, &keeper->vmm_exit, 0);
    keeper->vmm_exit = (struct watch){keeper->vmm.pidfd, on_vmm_exit};
    return loop_watch(&keeper->loop, &keeper->vmm_exit, EPOLLIN) < 0
               ? error_errno(err, "cannot watch the VMM")
               : 0;
}
