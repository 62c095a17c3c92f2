#include "virtio/block.h"

#include <errno.h>
#include <linux/virtio_blk.h>
#include <string.h>
#include <sys/queue.h>

#include "base/log.h"
#include "virtio/backlog.h"
#include "virtio/flusher.h"
#include "virtio/reserve.h"

#define SEGMENTS_MAX 126
#define SEGMENT_SIZE_MAX (256 * KIB)
_Static_assert(SEGMENTS_MAX <= BLOCK_REQUEST_MAX / SEGMENT_SIZE_MAX, "limits must agree");
_Static_assert(FLUSHER_MAP_FILE < ENGINE_FILES_MAX, "limits must agree");

/* A request has one operation in flight at a time. It needs several if it spans layers, or if the
 * host does a short read or write. */
struct request {
    struct operation operation;
    struct buffers *data; /* the bytes that remain to be read or written */
    uint64_t start, position;
    uint64_t admitted; /* this write's share of the block's `bytes_in_flight` */
    bool retried;      /* whether it came from the backlog */
    uint8_t *status;
    STAILQ_ENTRY(request) link;
    struct chain chain;
    struct iovec piece[QUEUE_SIZE_MAX];
};

STAILQ_HEAD(request_list, request);

struct block {
    struct device device;
    struct stack stack;
    int files[ENGINE_FILES_MAX]; /* the engine's file table: the stack's files and its map */
    struct engine engine;
    struct watch completions;
    char id[VIRTIO_BLK_ID_BYTES + 1];
    struct request *spare[ENGINE_DEPTH]; /* unused requests, which are allocated on demand */
    unsigned spare_count;
    unsigned active;     /* requests that are neither answered nor in the backlog */
    unsigned in_flight;  /* operations that the engine has started */
    uint64_t turn_bytes; /* bytes handled in this call of block_serve */

    /* A top with a map runs one flush at a time. Flush requests that arrive in the meantime all
     * share the next one. */
    struct flusher flusher;
    struct request_list flushing, next_to_flush;

    struct reserve reserve;
    uint64_t bytes_in_flight;
    struct backlog backlog;
};

static struct block *block_of(struct device *device)
{
    return CONTAINER_OF(device, struct block, device);
}

static bool offers(const struct block *block, unsigned feature)
{
    return block->device.offered & FEATURE(feature);
}

static bool has_top(const struct block *block)
{
    return block->stack.top.words != NULL;
}

static void release(struct block *block, struct request *request)
{
    if (request->retried)
        backlog_end_retry(&block->backlog);
    block->bytes_in_flight -= request->admitted;
    block->spare[block->spare_count++] = request;
    block->active--;
}

static void finish(struct block *block, struct request *request, uint8_t status, uint64_t written)
{
    block->device.counts[BLOCK_FAILURES] += status == VIRTIO_BLK_S_IOERR;
    block->device.counts[BLOCK_UNSUPPORTED] += status == VIRTIO_BLK_S_UNSUPP;
    if (request->status)
        *request->status = status;
    queue_push(&block->device.queues[0], request->chain.head,
               request->status ? (uint32_t)written + 1 : 0);
    release(block, request);
}

static bool is_lack_of_room(int code)
{
    return code == ENOSPC || code == EDQUOT;
}

/* Puts the request in the backlog if the host's disk is full, because an I/O error could ruin the
 * guest's file system. A drive without a top reports the error instead, as Firecracker does. */
static void fail_or_wait(struct block *block, struct request *request, int code)
{
    if (has_top(block) && is_lack_of_room(code)) {
        backlog_add(&block->backlog, request->chain.head);
        release(block, request);
    } else {
        finish(block, request, VIRTIO_BLK_S_IOERR, 0);
    }
}

static void start_operation(struct block *block, struct operation *operation)
{
    block->in_flight++;
    engine_start(&block->engine, operation);
}

static void launch(struct block *block, struct request *request, struct extent extent)
{
    struct operation *operation = &request->operation;

    operation->file = (unsigned)extent.file;
    operation->offset = extent.start;
    operation->buffers = buffers_front(request->data, extent.end - extent.start, request->piece);
    start_operation(block, operation);
}

static struct extent writable_extent(const struct block *block, uint64_t start, uint64_t end)
{
    return (struct extent){start, end, (int)block->stack.file_count - 1};
}

static void start_map_flush(struct block *block)
{
    if (!STAILQ_EMPTY(&block->flushing) || STAILQ_EMPTY(&block->next_to_flush))
        return;
    STAILQ_CONCAT(&block->flushing, &block->next_to_flush);
    flusher_begin(&block->flusher, &block->stack);
    start_operation(block, &block->flusher.operation);
}

static struct request *take_first(struct request_list *list)
{
    struct request *request = STAILQ_FIRST(list);

    if (request)
        STAILQ_REMOVE_HEAD(list, link);
    return request;
}

static void advance_map_flush(struct block *block)
{
    int result = flusher_advance(&block->flusher, &block->stack);

    if (result > 0) {
        start_operation(block, &block->flusher.operation);
        return;
    }
    for (struct request *request; (request = take_first(&block->flushing));) {
        if (result < 0)
            fail_or_wait(block, request, -result);
        else
            finish(block, request, VIRTIO_BLK_S_OK, 0);
    }
    start_map_flush(block);
}

/* A top without a map cannot survive a crash, so there is nothing to gain from syncing it. */
static void launch_flush(struct block *block, struct request *request)
{
    if (top_map_is_open(&block->stack.map)) {
        STAILQ_INSERT_TAIL(&block->next_to_flush, request, link);
        start_map_flush(block);
    } else if (has_top(block)) {
        finish(block, request, VIRTIO_BLK_S_OK, 0);
    } else {
        request->operation.kind = OPERATION_FLUSH;
        request->data = &request->chain.readable;
        launch(block, request, writable_extent(block, 0, 0));
    }
}

/* A driver that has not negotiated flushes may assume that every write is durable. */
static bool writes_through(const struct block *block)
{
    return (offers(block, VIRTIO_BLK_F_FLUSH) || top_map_is_open(&block->stack.map)) &&
           !(block->device.registers.features & FEATURE(VIRTIO_BLK_F_FLUSH));
}

/* Starts the next operation of a read or a write, or completes the request if none is left. */
static void advance(struct block *block, struct request *request)
{
    bool reading = request->operation.kind == OPERATION_READ;
    uint64_t end = request->position + request->data->size;

    while (request->position < end) {
        struct extent extent = reading ? stack_locate(&block->stack, request->position, end)
                                       : writable_extent(block, request->position, end);

        if (extent.file != STACK_ZEROS) {
            launch(block, request, extent);
            return;
        }
        buffers_zero(request->data, extent.end - extent.start);
        request->position = extent.end;
    }
    if (!reading)
        stack_commit_write(&block->stack, request->start, end);
    block->device.counts[reading ? BLOCK_READS : BLOCK_WRITES]++;
    block->device.counts[reading ? BLOCK_READ_BYTES : BLOCK_WRITTEN_BYTES] += end - request->start;
    if (!reading && writes_through(block))
        launch_flush(block, request);
    else
        finish(block, request, VIRTIO_BLK_S_OK, reading ? end - request->start : 0);
}

static void complete(struct block *block, struct operation *operation)
{
    struct request *request = CONTAINER_OF(operation, struct request, operation);

    if (operation->result < 0) {
        fail_or_wait(block, request, (int)-operation->result);
    } else if (operation->kind == OPERATION_FLUSH) {
        finish(block, request, VIRTIO_BLK_S_OK, 0);
    } else if (operation->result == 0) {
        finish(block, request, VIRTIO_BLK_S_IOERR, 0);
    } else {
        buffers_skip(request->data, (size_t)operation->result);
        request->position += (uint64_t)operation->result;
        advance(block, request);
    }
}

static void collect(struct block *block, bool wait)
{
    struct operation *operation;

    while (block->in_flight > 0 && (operation = engine_collect(&block->engine, wait))) {
        block->in_flight--;
        if (operation == &block->flusher.operation)
            advance_map_flush(block);
        else
            complete(block, operation);
    }
}

/* Checks the disk reserve, and copies up partly written pages. Returns -1 with errno set. */
static int prepare_write(struct block *block, struct request *request)
{
    struct stack *stack = &block->stack;
    uint64_t size = request->data->size, end = request->start + size;

    if (has_top(block) && !reserve_admits(&block->reserve, stack->files[stack->file_count - 1],
                                          size, block->bytes_in_flight)) {
        errno = ENOSPC;
        return -1;
    }
    request->admitted = size;
    block->bytes_in_flight += size;
    if (stack_must_copy(stack, request->start, end))
        collect(block, true);
    return stack_prepare_write(stack, request->start, end);
}

static bool lies_inside(const struct block *block, uint64_t sector, uint64_t count)
{
    uint64_t sectors = block->stack.size / BLOCK_SECTOR_SIZE;

    return sector <= sectors && count <= sectors - sector;
}

static void begin_transfer(struct block *block, struct request *request, bool reading,
                           uint64_t sector)
{
    request->operation.kind = reading ? OPERATION_READ : OPERATION_WRITE;
    request->data = reading ? &request->chain.writable : &request->chain.readable;
    request->start = request->position = sector * BLOCK_SECTOR_SIZE;

    uint64_t size = request->data->size;
    if (size % BLOCK_SECTOR_SIZE != 0 || size > BLOCK_REQUEST_MAX ||
        !lies_inside(block, sector, size / BLOCK_SECTOR_SIZE) ||
        (!reading && offers(block, VIRTIO_BLK_F_RO)))
        finish(block, request, VIRTIO_BLK_S_IOERR, 0);
    else if (!reading && prepare_write(block, request) < 0)
        fail_or_wait(block, request, errno);
    else
        advance(block, request);
}

/* A discard is only advice, so it succeeds even if the host cannot punch the hole. It does not use
 * io_uring, where seccomp could not stop fallocate from allocating space. */
static uint8_t discard(struct block *block, struct buffers *ranges)
{
    struct virtio_blk_discard_write_zeroes range;

    if (ranges->size != sizeof range || !buffers_read(ranges, &range, sizeof range))
        return VIRTIO_BLK_S_IOERR;
    if (range.flags != 0)
        return VIRTIO_BLK_S_UNSUPP;

    uint64_t start = range.sector * BLOCK_SECTOR_SIZE;
    uint64_t size = (uint64_t)range.num_sectors * BLOCK_SECTOR_SIZE;
    if (size > BLOCK_DISCARD_MAX || !lies_inside(block, range.sector, range.num_sectors))
        return VIRTIO_BLK_S_IOERR;
    block->turn_bytes += size;
    if (stack_discard(&block->stack, start, start + size) == 0 || errno == EOPNOTSUPP ||
        is_lack_of_room(errno))
        return VIRTIO_BLK_S_OK;
    return VIRTIO_BLK_S_IOERR;
}

/* The status is the chain's last byte, however the guest has split its buffers. */
static uint8_t *take_status(struct buffers *writable)
{
    if (writable->size == 0)
        return NULL;

    struct iovec last = writable->parts[writable->count - 1];
    buffers_limit(writable, writable->size - 1);
    return (uint8_t *)last.iov_base + last.iov_len - 1;
}

static void begin(struct block *block, struct request *request)
{
    struct chain *chain = &request->chain;
    struct virtio_blk_outhdr header;

    request->status = take_status(&chain->writable);
    if (!request->status || !buffers_read(&chain->readable, &header, sizeof header)) {
        finish(block, request, VIRTIO_BLK_S_IOERR, 0);
    } else if (header.type == VIRTIO_BLK_T_IN || header.type == VIRTIO_BLK_T_OUT) {
        begin_transfer(block, request, header.type == VIRTIO_BLK_T_IN, header.sector);
    } else if (header.type == VIRTIO_BLK_T_FLUSH && offers(block, VIRTIO_BLK_F_FLUSH)) {
        block->device.counts[BLOCK_FLUSHES]++;
        launch_flush(block, request);
    } else if (header.type == VIRTIO_BLK_T_DISCARD && offers(block, VIRTIO_BLK_F_DISCARD)) {
        finish(block, request, discard(block, &chain->readable), 0);
    } else if (header.type == VIRTIO_BLK_T_GET_ID) {
        size_t size = MIN(chain->writable.size, VIRTIO_BLK_ID_BYTES);

        buffers_write(&chain->writable, block->id, size);
        finish(block, request, VIRTIO_BLK_S_OK, size);
    } else {
        finish(block, request, VIRTIO_BLK_S_UNSUPP, 0);
    }
}

/* Takes a retry that is due, or else a new request. It enforces the backlog's limit itself, because
 * a guest can offer one chain many times and so exceed the size of its queue. */
static struct request *pop_request(struct block *block)
{
    if (block->spare_count == 0) {
        block->spare[0] = malloc(sizeof(struct request));
        if (!block->spare[0])
            return NULL;
        block->spare_count = 1;
    }

    struct request *request = block->spare[block->spare_count - 1];
    request->admitted = 0;
    request->retried = backlog_take(&block->backlog, &block->device.queues[0], &request->chain);
    if (!request->retried && (block->active + block->backlog.count == QUEUE_SIZE_MAX ||
                              !device_pop(&block->device, 0, &request->chain)))
        return NULL;
    block->spare_count--;
    block->active++;
    return request;
}

static void take_requests(struct block *block)
{
    block->turn_bytes = 0;
    for (unsigned chains = 0;; chains++) {
        if (block->active == ENGINE_DEPTH)
            collect(block, false);
        if (block->active == ENGINE_DEPTH)
            return; /* the next completion resumes the work */
        if (chains == DEVICE_TURN_CHAINS || block->turn_bytes >= DEVICE_TURN_BYTES) {
            device_serve_later(&block->device);
            break;
        }

        struct request *request = pop_request(block);
        if (!request)
            break;

        /* The limiter does not count the header and the status. */
        uint64_t size = request->chain.readable.size + request->chain.writable.size;
        block->turn_bytes += size;
        if (!request->retried)
            device_charge(&block->device, 0, ALIGN_DOWN(size, BLOCK_SECTOR_SIZE));
        begin(block, request);
    }
    collect(block, false);
}

static void block_serve(struct device *device)
{
    take_requests(block_of(device));
    backlog_review(&block_of(device)->backlog, device);
}

static void on_completion(struct watch *watch, uint32_t events)
{
    struct block *block = CONTAINER_OF(watch, struct block, completions);

    (void)events;
    if (device_is_active(&block->device))
        device_serve(&block->device);
    else
        device_quiesce(&block->device);
}

static void block_read_config(struct device *device, void *space)
{
    struct virtio_blk_config *config = space;

    config->capacity = block_of(device)->stack.size / BLOCK_SECTOR_SIZE;
    config->size_max = SEGMENT_SIZE_MAX;
    config->seg_max = SEGMENTS_MAX;
    if (offers(block_of(device), VIRTIO_BLK_F_DISCARD)) {
        config->max_discard_sectors = BLOCK_DISCARD_MAX / BLOCK_SECTOR_SIZE;
        config->max_discard_seg = 1;
        config->discard_sector_alignment = PAGE_BYTES / BLOCK_SECTOR_SIZE;
    }
}

static void block_quiesce(struct device *device)
{
    collect(block_of(device), true);
}

static void block_reset(struct device *device)
{
    backlog_clear(&block_of(device)->backlog);
}

static void block_save(struct device *device, struct state_writer *writer)
{
    backlog_save(&block_of(device)->backlog, writer);
}

static int block_restore(struct device *device, struct state_reader *reader, struct error *err)
{
    return backlog_restore(&block_of(device)->backlog, &device->queues[0], reader, err);
}

static void block_destroy(struct device *device)
{
    struct block *block = block_of(device);

    backlog_clear(&block->backlog);
    loop_watch(device->loop, &block->completions, 0);
    engine_close(&block->engine);
    stack_close(&block->stack);
    while (block->spare_count > 0)
        free(block->spare[--block->spare_count]);
    free(block);
}

static const struct device_ops block_ops = {
    .name = "block",
    .id = VIRTIO_ID_BLOCK,
    .queue_count = 1,
    .read_config = block_read_config,
    .serve = block_serve,
    .quiesce = block_quiesce,
    .reset = block_reset,
    .save = block_save,
    .restore = block_restore,
    .destroy = block_destroy,
};

static void fall_back(struct block *block, const struct error *cause)
{
    log_warning("drive %s falls back to plain reads and writes: %s", block->id, cause->message);
    loop_watch(block->device.loop, &block->completions, 0);
    engine_close(&block->engine);
}

static void list_files(struct block *block)
{
    const struct stack *stack = &block->stack;

    for (unsigned i = 0; i < ENGINE_FILES_MAX; i++)
        block->files[i] = i < stack->file_count ? stack->files[i] : -1;
    if (top_map_is_open(&stack->map))
        block->files[FLUSHER_MAP_FILE] = stack->map.fd;
}

static int start_ring(struct block *block, struct error *err)
{
    struct error refusal;

    if (engine_use_ring(&block->engine, ENGINE_FILES_MAX, &refusal) < 0) {
        fall_back(block, &refusal);
        return 0;
    }
    block->completions = (struct watch){engine_fd(&block->engine), on_completion};
    if (loop_watch(block->device.loop, &block->completions, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the drive's ring");
    return 0;
}

int block_create(const struct device_host *host, struct stack *stack,
                 const struct block_options *options, struct device **created, struct error *err)
{
    bool discards = stack->top.words && !options->read_only;
    uint64_t features =
        FEATURE(VIRTIO_BLK_F_SEG_MAX) | (discards ? FEATURE(VIRTIO_BLK_F_DISCARD) : 0) |
        FEATURE(VIRTIO_BLK_F_SIZE_MAX) | (options->read_only ? FEATURE(VIRTIO_BLK_F_RO) : 0) |
        (options->flush ? FEATURE(VIRTIO_BLK_F_FLUSH) : 0);
    struct block *block = calloc(1, sizeof *block);

    if (!block) {
        stack_close(stack);
        return error_set(err, ENOMEM, "cannot create the block device: out of memory");
    }
    block->stack = *stack;
    *stack = (struct stack){0};
    memcpy(block->id, options->id, strnlen(options->id, VIRTIO_BLK_ID_BYTES));
    block->reserve.bytes = options->space.reserve;
    block->backlog.event = options->space.full_event ? *options->space.full_event : -1;
    STAILQ_INIT(&block->flushing);
    STAILQ_INIT(&block->next_to_flush);
    list_files(block);
    engine_init(&block->engine, block->files);

    if (device_init(&block->device, &block_ops, features, host, err) < 0 ||
        (options->io_uring && start_ring(block, err) < 0)) {
        device_destroy(&block->device);
        return -1;
    }
    *created = &block->device;
    return 0;
}

int block_seal(struct device *device, struct error *err)
{
    device_quiesce(device);
    return stack_seal_top(&block_of(device)->stack, err);
}

/* Quiesces the device so that its stack can change. Queued requests may be waiting for a completion
 * to resume the device, and none will come after this, so it also schedules a serve. */
static struct stack *quiesce_for_change(struct device *device)
{
    device_quiesce(device);
    device_serve_later(device);
    return &block_of(device)->stack;
}

static void update_ring(struct block *block)
{
    struct error refusal;

    list_files(block);
    if (engine_update_files(&block->engine, ENGINE_FILES_MAX, &refusal) < 0)
        fall_back(block, &refusal);
}

int block_set_map(struct device *device, int map, struct error *err)
{
    TRY(stack_set_map(quiesce_for_change(device), map, err));
    update_ring(block_of(device));
    return 0;
}

int block_push_top(struct device *device, int reader, int top, int map, struct error *err)
{
    TRY(stack_push_top(quiesce_for_change(device), reader, top, map, err));
    block_of(device)->reserve.top_bytes = 0;
    update_ring(block_of(device));
    return 0;
}

int block_merge(struct device *device, unsigned first, unsigned count, int merged,
                struct error *err)
{
    TRY(stack_merge(quiesce_for_change(device), first, count, merged, err));
    update_ring(block_of(device));
    return 0;
}

void block_replace(struct device *device, struct stack *stack)
{
    struct stack *own = quiesce_for_change(device);

    stack_close(own);
    *own = *stack;
    *stack = (struct stack){0};
    update_ring(block_of(device));
    device_announce_config(device);
}
