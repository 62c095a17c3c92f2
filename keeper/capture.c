#include "keeper/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "keeper/confinement.h"
#include "keeper/layer_writer.h"
#include "keeper/links.h"
#include "keeper/persistence.h"
#include "keeper/vmm.h"
#include "keeper/vsock.h"
#include "store/checkpoints.h"
#include "store/nameless.h"
#include "store/stored.h"

#define STREAM_TIMEOUT_MS 60000
/* A guest that does not sync in time is stored as it is, with its cached files in its memory. */
#define SYNC_TIMEOUT_MS 20000
#define RETIREMENT_SYNC_TIMEOUT_MS 5000
#define FAILED_CHECKPOINTS_MAX 8 /* whose causes are kept */
#define PIPE_SIZE MIB
/* A fork's memory layer below this size stays in a memfd, which takes half as long to write as a
 * file. A larger one goes to the disk, so that the host can evict it from the page cache. */
#define SMALL_LAYER_BELOW (32 * MIB)

static bool is_for_store(enum purpose purpose)
{
    return purpose == FOR_SNAPSHOT || purpose == FOR_CHECKPOINT || purpose == FOR_HIBERNATION;
}

/* Returns the snapshot so far, with the current egress policy. It borrows from the keeper. */
static struct snapshot present(const struct keeper *keeper)
{
    struct snapshot snapshot = keeper->frozen;

    snapshot.policy = keeper->egress.policy.document;
    snapshot.spec.lineage = keeper->capture.lineage;
    snapshot.spec.lifecycle.next_wake = keeper->capture.next_wake;
    if (keeper->capture.purpose == FOR_SNAPSHOT || keeper->capture.purpose == FOR_CHECKPOINT)
        snapshot.spec.lifecycle = (struct lifecycle){0};
    return snapshot;
}

/* Returns a read-only descriptor of the memory layer. Call it once the stream has been received. */
static int take_layer(struct layer_destination *destination, struct error *err)
{
    AUTO_CLOSE int file = fd_take(&destination->file);
    AUTO_CLOSE int small = fd_take(&destination->small);
    uint64_t size;

    TRY(file_size(file, &size, err));
    return file_reopen(size > 0 ? file : small, err);
}

static int put_in_store(struct keeper *keeper, struct error *err)
{
    struct capture *capture = &keeper->capture;
    struct snapshot snapshot = present(keeper);
    struct stored_contents contents = {&snapshot,
                                       {keeper->start.id.text, keeper->created, capture->ttl_ms},
                                       capture->purpose == FOR_HIBERNATION ? &capture->record
                                                                           : NULL,
                                       capture->folder};

    TRY(snapshot.memory.fds[snapshot.memory.count++] = take_layer(&capture->destination, err));
    TRY(links_secure_stacks(keeper->links, &snapshot, err));
    TRY(stored_publish(&contents, keeper->files[START_DISKS], capture->store, capture->name, err));
    if (capture->purpose == FOR_CHECKPOINT)
        checkpoints_prune(keeper->files[START_DISKS], capture->store);
    return 0;
}

static json_t *make_answer(const struct capture *capture)
{
    return json_pack("{sI ss}", "pause_ns", (json_int_t)capture->pause_ns, "name", capture->name);
}

/* Sends the snapshot, and then writes the pieces that its layer still lacks. The children depend on
 * this process from here on, so it no longer dies with the keeper. */
static int serve_children(struct keeper *keeper, struct deferred_layer *deferred, struct error *err)
{
    struct capture *capture = &keeper->capture;
    struct snapshot snapshot = present(keeper);
    AUTO_CLOSE int layer = file_reopen(deferred->file, err);

    TRY(snapshot.memory.fds[snapshot.memory.count++] = layer);
    snapshot.writer = deferred->left > 0 ? capture->writer : -1;
    prctl(PR_SET_PDEATHSIG, 0);
    TRY(snapshot_send(&snapshot, capture->client, make_answer(capture), (struct fd_list){0}, err));
    fd_close(&capture->writer);
    return layer_writer_run(deferred, capture->writers_end, err);
}

static int work(struct keeper *keeper, struct error *err)
{
    AUTO(deferred_close) struct deferred_layer deferred = {0};
    const struct capture *capture = &keeper->capture;
    const struct snapshot *frozen = &keeper->frozen;
    struct layer_destination destination = capture->destination;

    destination.deferred = capture->purpose == FOR_CHILDREN ? &deferred : NULL;
    TRY(stream_receive(capture->pipe, destination, keeper->frozen.spec.memory_mib * MIB,
                       STREAM_TIMEOUT_MS, err));

    int64_t deadline = deadline_in_ms(WRITERS_TIMEOUT_MS);
    TRY(nameless_await_frozen(frozen->state, "the state", deadline, err));
    for (size_t i = 1; i < frozen->disk.count; i++)
        TRY(nameless_await_frozen(frozen->disk.fds[i], "a layer of the disk", deadline, err));
    if (capture->purpose == FOR_CHILDREN)
        return serve_children(keeper, &deferred, err);
    return is_for_store(capture->purpose) ? put_in_store(keeper, err) : 0;
}

static void clean_up(struct keeper *keeper)
{
    struct capture *capture = &keeper->capture;
    int *fds[] = {&capture->client,
                  &capture->store,
                  &capture->pipe,
                  &capture->writer,
                  &capture->writers_end,
                  &capture->folder,
                  &capture->destination.file,
                  &capture->destination.small,
                  &keeper->frozen.state};

    for (size_t i = 0; i < ARRAY_LEN(fds); i++)
        fd_close(fds[i]);
    /* Only a complete stream proves that the shadow process has exited. */
    if (!capture->layer_lost)
        confinement_allow_shadow(keeper, false, &(struct error){0});
    links_prune(keeper);
    flattening_consider(keeper, FLATTEN_AFTER_CAPTURE);
}

static const char *cause_of_hibernation(const struct keeper *keeper)
{
    return keeper->retiring_for ?: "it was hibernated";
}

/* Undoes a hibernation that has failed. A task that was killed may already have stored the sandbox.
 * If that copy cannot be removed, the guest must not run on, since a later wake would take it back
 * to this moment. */
static void give_up(struct keeper *keeper)
{
    struct capture *capture = &keeper->capture;
    struct error ignored;

    if (capture->purpose != FOR_HIBERNATION || keeper->ending)
        return;
    stored_remove(keeper->files[START_DISKS], capture->store, capture->name, &ignored);
    if (folder_has(capture->store, capture->name)) {
        keeper_end(keeper, true, "%s", cause_of_hibernation(keeper));
        return;
    }
    vmm_set_paused(keeper, capture->was_paused, &ignored);
    keeper_set_ttl(keeper, capture->ttl_ms);
    keeper_set_mark(keeper, ENTRY_UNSETTLED, false, &ignored);
}

void capture_fail_retirement(struct keeper *keeper, const struct error *failure)
{
    keeper_end(keeper, false, "%s, and it could not be hibernated: %s", keeper->retiring_for,
               failure->message);
}

static void note_failed_checkpoint(struct keeper *keeper, const struct error *failure)
{
    json_t *failed = keeper->failed_checkpoints = keeper->failed_checkpoints ?: json_object();

    if (json_object_size(failed) == FAILED_CHECKPOINTS_MAX)
        json_object_del(failed, json_object_iter_key(json_object_iter(failed)));
    json_object_set_new(failed, keeper->capture.name, json_string(failure->message));
}

static void fail(struct keeper *keeper, const struct error *failure)
{
    if (keeper->capture.purpose == FOR_CHECKPOINT)
        note_failed_checkpoint(keeper, failure);
    else if (keeper->capture.client < 0 && keeper->retiring_for)
        capture_fail_retirement(keeper, failure);
    give_up(keeper);
    message_send_error(keeper->capture.client, failure);
}

static void succeed(struct keeper *keeper, int layer)
{
    struct capture *capture = &keeper->capture;
    struct fd_list *memory = &keeper->frozen.memory;
    struct error err;

    memory->fds[memory->count++] = layer;
    capture->layer_lost = false;

    struct snapshot snapshot = present(keeper);
    if (is_for_store(capture->purpose))
        message_send(capture->client, make_answer(capture), NULL, &err);
    else if (capture->purpose == FOR_CLIENT &&
             snapshot_send(&snapshot, capture->client, make_answer(capture), (struct fd_list){0},
                           &err) < 0)
        message_send_error(capture->client, &err);
    if (capture->purpose == FOR_HIBERNATION) {
        persistence_discard(keeper, &err);
        keeper_end(keeper, true, "%s", cause_of_hibernation(keeper));
    }
}

static void done(struct keeper *keeper, const struct error *failure)
{
    struct error err;
    int layer = failure ? -1 : take_layer(&keeper->capture.destination, &err);

    if (layer < 0)
        fail(keeper, failure ?: &err);
    else
        succeed(keeper, layer);
    clean_up(keeper);
}

static int open_stream(struct keeper *keeper, struct error *err)
{
    struct capture *capture = &keeper->capture;
    int ends[2];

    TRY(capture->destination.file = nameless_make(keeper->files[START_DISKS], err));
    TRY(capture->destination.small = nameless_make_in_memory(err));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    capture->pipe = ends[0];

    AUTO_CLOSE int theirs = ends[1];
    fcntl(theirs, F_SETPIPE_SZ, PIPE_SIZE);
    return vmm_hand(keeper, "memory", theirs, err);
}

/* Once the first call has succeeded, the disk has one more layer, even if a later step fails. */
static int freeze_paused(struct keeper *keeper, int *top, int *map, struct error *err)
{
    struct capture *capture = &keeper->capture;
    struct fd_list *disk = &keeper->frozen.disk;

    TRY(vmm_put(keeper, "PUT /layers/push",
                json_pack("{ss ss ss ss*}", "drive_id", VMM_DRIVE, "layer", "fd:layer", "top",
                          "fd:top", "map", *map < 0 ? NULL : "fd:map"),
                err));
    disk->fds[disk->count++] = keeper->top;
    keeper->top = fd_take(top);
    TRY(persistence_finish_push(keeper, map, err));

    TRY(vmm_put(keeper, "PUT /snapshot/stream",
                json_pack("{ss ss sb sb}", "snapshot_path", "fd:state", "mem_pipe_path",
                          "fd:memory", "redo", capture->layer_lost, "resume_vm", !keeper->paused),
                err));
    capture->layer_lost = true;
    return 0;
}

/* This pause is not marked in the sandbox's folder, so commands that arrive during it just wait. */
static int freeze(struct keeper *keeper, struct error *err)
{
    AUTO_CLOSE int top = vmm_hand_new_file(keeper, "top", err);
    AUTO_CLOSE int map = -1;

    TRY(top);
    TRY(keeper->frozen.state = vmm_hand_new_file(keeper, "state", err));
    TRY(vmm_hand(keeper, "layer", keeper->top, err));
    TRY(open_stream(keeper, err));
    TRY(persistence_begin_push(keeper, top, &map, err));
    TRY(confinement_allow_shadow(keeper, true, err));

    int64_t start = clock_now();
    TRY(vmm_set_state(keeper, "Paused", err));
    if (freeze_paused(keeper, &top, &map, err) < 0) {
        if (!keeper->paused && !keeper->ending)
            vmm_set_state(keeper, "Resumed", &(struct error){0});
        return -1;
    }
    keeper->capture.pause_ns = clock_now() - start;
    return 0;
}

static int freeze_and_write(struct keeper *keeper, struct error *err)
{
    struct capture *capture = &keeper->capture;

    if (capture->purpose == FOR_HIBERNATION) {
        TRY(vmm_set_paused(keeper, true, err));
        for (enum log_kind kind = 0; kind < LOG_KIND_COUNT; kind++)
            logs_drain(&keeper->logs, kind);
    }
    TRY(freeze(keeper, err));
    keeper->frozen.quota_spent = usage_quota_spent(keeper);
    if (capture->purpose == FOR_HIBERNATION)
        capture->record = usage_make_record(keeper, cause_of_hibernation(keeper));

    struct fd_list needed = {{capture->pipe, capture->destination.file, capture->destination.small,
                              capture->store, capture->folder, keeper->links,
                              keeper->files[START_DISKS], keeper->frozen.state},
                             8};
    if (capture->purpose == FOR_CHILDREN) {
        TRY(capture->writer =
                socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &capture->writers_end, err));
        fd_list_extend(&needed, &(struct fd_list){
                                    {capture->client, capture->writer, capture->writers_end}, 3});
    }
    fd_list_extend(&needed, &keeper->frozen.memory);
    fd_list_extend(&needed, &keeper->frozen.disk);
    capture->task = (struct task){keeper, work, done};
    TRY(task_start(&capture->task, needed, err));
    fd_close(&capture->pipe);
    fd_close(&capture->writers_end);
    return 0;
}

/* A sandbox hibernates even if its origin cannot be stored. */
static int prepare_for_store(struct keeper *keeper, struct error *err)
{
    if (keeper->capture.purpose == FOR_HIBERNATION)
        origin_store(keeper, err);
    vsock_sync_guest(keeper->capture.folder,
                     keeper->retiring_for ? RETIREMENT_SYNC_TIMEOUT_MS : SYNC_TIMEOUT_MS);
    return 0;
}

static void after_sync(struct keeper *keeper, const struct error *failure)
{
    struct error err;

    (void)failure;
    links_prune(keeper);
    if (freeze_and_write(keeper, &err) < 0) {
        fail(keeper, &err);
        clean_up(keeper);
    }
}

/* A checkpoint is only ever restored with its memory, so the guest need not sync. */
static int begin_checkpoint(struct keeper *keeper, struct error *err)
{
    struct capture *capture = &keeper->capture;

    TRY(freeze_and_write(keeper, err));
    message_send(capture->client, make_answer(capture), NULL, err);
    fd_close(&capture->client);
    return 0;
}

/* Once the sandbox is marked as unsettled, new calls wait. Calls that began earlier reach the guest
 * before the sync does. */
static int begin(struct keeper *keeper, struct error *err)
{
    struct capture *capture = &keeper->capture;

    if (!is_for_store(capture->purpose))
        return freeze_and_write(keeper, err);
    if (capture->store < 0 || (capture->folder = folder_open(keeper->folder, ".")) < 0)
        return error_errno(err, "cannot hold the request");
    TRY(links_open(keeper, err));
    if (capture->purpose == FOR_CHECKPOINT)
        return begin_checkpoint(keeper, err);

    struct fd_list needed = {{capture->folder}, 1};
    if (capture->purpose == FOR_HIBERNATION) {
        origin_list_files(keeper, &needed);
        keeper_set_ttl(keeper, 0);
        TRY(keeper_set_mark(keeper, ENTRY_UNSETTLED, true, err));
    }
    capture->task = (struct task){keeper, prepare_for_store, after_sync};
    return task_start(&capture->task, needed, err);
}

int capture_check_idle(struct keeper *keeper, struct error *err)
{
    const struct capture *capture = &keeper->capture;

    if (capture->task.pid == 0 && keeper->frozen.writer < 0)
        return 0;
    layer_writer_hurry(capture->task.pid > 0 ? capture->writer : keeper->frozen.writer);
    return error_set(err, EINPROGRESS, "another snapshot of it is being taken");
}

/* A named snapshot names no sandbox but its source, since a whole id is a credential. */
static int choose_lineage(struct lineage *lineage, const struct keeper *keeper,
                          enum purpose purpose, struct error *err)
{
    *lineage = purpose == FOR_HIBERNATION ? keeper->frozen.spec.lineage : (struct lineage){0};
    if (is_for_store(purpose))
        return 0;
    lineage->parent = keeper->start.id;
    return sandbox_id_make(&lineage->fork, err);
}

int capture_start(struct keeper *keeper, enum purpose purpose, int client, int store,
                  const char *name, struct error *err)
{
    struct capture *capture = &keeper->capture;

    if (keeper->start.boot || keeper->waking)
        return error_set(err, keeper->waking ? EINPROGRESS : EBUSY, "it is still being made");
    TRY(capture_check_idle(keeper, err));
    TRY(flattening_make_room(keeper, err));

    int held = client < 0 ? -1 : fcntl(client, F_DUPFD_CLOEXEC, 0);
    if (client >= 0 && held < 0)
        return error_errno(err, "cannot hold the request");
    *capture = (struct capture){
        .purpose = purpose,
        .client = held,
        .store = is_for_store(purpose) ? fcntl(store, F_DUPFD_CLOEXEC, 0) : -1,
        .pipe = -1,
        .writer = -1,
        .writers_end = -1,
        .folder = -1,
        .destination = {-1, -1, is_for_store(purpose) ? 0 : SMALL_LAYER_BELOW},
        .was_paused = keeper->paused,
        .ttl_ms = keeper_ttl_left(keeper),
        .layer_lost = capture->layer_lost,
    };
    text_copy(capture->name, sizeof capture->name, name);
    if (choose_lineage(&capture->lineage, keeper, purpose, err) == 0 && begin(keeper, err) == 0)
        return 0;
    give_up(keeper);
    clean_up(keeper);
    return -1;
}

/* The snapshot is described only once the guest has synced, so `next_wake` is set in time. */
int capture_hibernate(struct keeper *keeper, int client, int store, enum next_wake next_wake,
                      struct error *err)
{
    TRY(capture_start(keeper, FOR_HIBERNATION, client, store, keeper->start.id.text, err));
    keeper->capture.next_wake = next_wake;
    return 0;
}

void capture_finish_for_children(struct keeper *keeper)
{
    if (keeper->capture.task.pid > 0)
        layer_writer_await(keeper->capture.writer, &(struct error){0});
    task_cancel(&keeper->capture.task);
}

bool capture_is_hibernating(const struct capture *capture)
{
    return capture->task.pid > 0 && capture->purpose == FOR_HIBERNATION;
}
