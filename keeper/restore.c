#include "keeper/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "keeper/confinement.h"
#include "keeper/links.h"
#include "keeper/persistence.h"
#include "keeper/pressure.h"
#include "keeper/vmm.h"
#include "keeper/vsock.h"
#include "store/nameless.h"

#define ENTRY_NEXT_VSOCK "vsock.next"

/* All that the keeper has for one guest, while it has two. */
struct machine {
    struct jailed_process vmm;
    int api, top, map, disk_event;
    json_t *load_options;
    struct snapshot frozen;
};

#define SWAP(one, other)          \
    do {                          \
        typeof(one) kept = (one); \
        (one) = (other);          \
        (other) = kept;           \
    } while (0)

static void exchange_machines(struct keeper *keeper, struct machine *other)
{
    struct watch *disk_event = &keeper->disk_watch.event;

    loop_watch(&keeper->loop, disk_event, 0);
    SWAP(disk_event->fd, other->disk_event);
    if (disk_event->fd >= 0)
        loop_watch(&keeper->loop, disk_event, EPOLLIN);
    SWAP(keeper->vmm, other->vmm);
    SWAP(keeper->api, other->api);
    SWAP(keeper->top, other->top);
    SWAP(keeper->map, other->map);
    SWAP(keeper->load_options, other->load_options);
    SWAP(keeper->frozen, other->frozen);
}

void restore_reap(struct keeper *keeper)
{
    jailed_process_kill(&keeper->replaced);
    loop_watch(&keeper->loop, &keeper->replaced_exit, 0);
    fd_close(&keeper->replaced.pidfd);
}

static void on_replaced_exit(struct watch *watch, uint32_t events)
{
    struct keeper *keeper = CONTAINER_OF(watch, struct keeper, replaced_exit);

    (void)events;
    restore_reap(keeper);
    if (keeper->capture.task.pid == 0 && !keeper->capture.layer_lost)
        confinement_allow_shadow(keeper, false, &(struct error){0});
}

/* A VMM takes a while to exit, and nobody waits for that. */
static void discard(struct keeper *keeper, struct machine *machine)
{
    keeper->replaced = machine->vmm;
    keeper->replaced_exit = (struct watch){machine->vmm.pidfd, on_replaced_exit};
    if (machine->vmm.pid <= 0 || kill(machine->vmm.pid, SIGKILL) < 0 ||
        loop_watch(&keeper->loop, &keeper->replaced_exit, EPOLLIN) < 0)
        restore_reap(keeper);
    fd_close(&machine->api);
    fd_close(&machine->top);
    fd_close(&machine->map);
    fd_close(&machine->disk_event);
    json_decref(machine->load_options);
    snapshot_close(&machine->frozen);
    links_prune(keeper);
}

static int check(struct keeper *keeper, const struct snapshot *snapshot, struct error *err)
{
    const struct sandbox_spec *ours = &keeper->frozen.spec, *theirs = &snapshot->spec;

    if (keeper->start.for_bake || snapshot->writer >= 0)
        return error_set(err, EBUSY, "it is still being made");
    if (strcmp(spec_size_name(ours).text, spec_size_name(theirs).text) != 0)
        return error_set(err, EINVAL,
                         "a sandbox keeps its size, and that state has another: %" PRIu64
                         " vCPUs, %" PRIu64 " MiB of memory and %" PRIu64 " MiB of disk",
                         theirs->cpus, theirs->memory_mib, theirs->disk_mib);
    return capture_check_idle(keeper, err);
}

/* The sandbox keeps its identity. Only the template comes with the disk, whose kernel it has. */
static struct machine prepare(const struct keeper *keeper, struct snapshot *snapshot)
{
    struct machine next = {{.pidfd = -1}, -1, -1, -1, -1, .frozen = keeper->frozen};
    struct snapshot *frozen = &next.frozen;

    json_incref(frozen->spec.labels);
    json_incref(frozen->policy);
    text_copy(frozen->spec.template_name, sizeof frozen->spec.template_name,
              snapshot->spec.template_name);
    frozen->state = fd_take(&snapshot->state);
    frozen->memory = fd_list_split(&snapshot->memory, snapshot->memory.count);
    frozen->disk = fd_list_split(&snapshot->disk, snapshot->disk.count);
    frozen->stored |= snapshot->stored;
    return next;
}

/* A persistent guest first writes out its cached files, which a crash would otherwise take from the
 * new state. */
static int start_next(struct keeper *keeper, struct error *err)
{
    keeper->start.cold = keeper->start.from_bake = false;
    if (keeper->frozen.stored)
        links_refresh(keeper, err); /* this may fail on a full disk, which is not fatal */
    fd_close(&keeper->files[START_TOP_LAYER]);
    TRY(keeper->files[START_TOP_LAYER] = nameless_make(keeper->files[START_DISKS], err));
    TRY(vmm_spawn(keeper, ENTRY_NEXT_VSOCK, err));
    TRY(vmm_start(keeper, err));
    TRY(vsock_wake_guest(keeper->folder, ENTRY_NEXT_VSOCK, keeper->persistent, err));
    return persistence_replace(keeper, err);
}

/* The loss of the second VMM does not end the sandbox. */
static void fall_back(struct keeper *keeper, struct machine *old, struct error *err)
{
    if (keeper->ending)
        error_record(err, EBADMSG, "the restored guest did not run: %s", keeper->cause);
    keeper->ending = false;
    unlinkat(keeper->folder, ENTRY_NEXT_VSOCK, 0);
    fd_close(&keeper->egress.vmm_end);
    exchange_machines(keeper, old);
    discard(keeper, old);
    if (!keeper->paused)
        vmm_set_state(keeper, "Resumed", &(struct error){0});
}

static void commit(struct keeper *keeper, struct machine *old, int tap_socket, uint64_t cpu_ms)
{
    struct error err;

    if (renameat(keeper->folder, ENTRY_NEXT_VSOCK, keeper->folder, ENTRY_VSOCK) < 0 ||
        vmm_watch_exit(keeper, &err) < 0 || egress_move_to(keeper, tap_socket, &err) < 0)
        keeper_end(keeper, false, "its restored VMM could not be connected");
    discard(keeper, old);
    keeper->capture.layer_lost = false;
    keeper->usage.earlier.cpu_used_ms = cpu_ms;
    keeper->usage.own.cpu_used_ms = 0;
    if (keeper->paused)
        keeper_set_mark(keeper, ENTRY_PAUSED, keeper->paused = false, &err);
    pressure_note_new_vmm(keeper);
    flattening_consider(keeper, FLATTEN_AFTER_CAPTURE);
}

static int replace(struct keeper *keeper, struct snapshot *snapshot, struct error *err)
{
    uint64_t cpu_ms = usage_describe(keeper).totals.cpu_used_ms;
    AUTO_CLOSE int tap_socket = -1;

    TRY(keeper_set_mark(keeper, ENTRY_RESTORED, true, err));
    TRY(confinement_allow_shadow(keeper, true, err)); /* the room is for the second guest */
    TRY(vmm_set_state(keeper, "Paused", err));

    struct machine other = prepare(keeper, snapshot);
    exchange_machines(keeper, &other);
    tap_socket = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &keeper->egress.vmm_end, err);
    if (tap_socket < 0 || start_next(keeper, err) < 0) {
        fall_back(keeper, &other, err);
        return -1;
    }
    commit(keeper, &other, fd_take(&tap_socket), cpu_ms);
    return keeper->ending ? error_set(err, ESRCH, "the sandbox has ended: %s", keeper->cause) : 0;
}

/* New callers wait while the sandbox is marked as unsettled. */
int restore_in_place(struct keeper *keeper, struct snapshot *snapshot, struct error *err)
{
    TRY(check(keeper, snapshot, err));
    restore_reap(keeper);
    flattening_cancel(keeper);
    origin_separate(keeper);
    TRY(keeper_set_mark(keeper, ENTRY_UNSETTLED, true, err));

    int result = replace(keeper, snapshot, err);
    keeper_set_mark(keeper, ENTRY_UNSETTLED, false, err);
    return result;
}
