#include "virtio/engine.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/clock.h"

/* The most kernel threads for blocking operations. They count against the VMM's task limit. */
#define WORKERS_MAX 8

#define SMALL_MAX (64 * KIB)
#define SLOW_WRITE_NS NS_PER_MS
#define SLOW_PERIOD_NS NS_PER_SECOND

static struct engine spare;

void engine_init(struct engine *engine, const int *files)
{
    engine->files = files;
    engine->has_ring = false;
    engine->on_ring = 0;
    engine->writes_are_slow_until = 0;
    engine->finished_count = 0;
}

/* liburing 2.3 exports no wrappers for restricting and enabling a ring. */
static long ring_register(struct io_uring *ring, unsigned opcode, const void *data, unsigned count)
{
    return syscall(SYS_io_uring_register, ring->ring_fd, opcode, data, count);
}

static void list_files(const struct engine *engine, unsigned count, int table[ENGINE_FILES_MAX])
{
    for (unsigned i = 0; i < ENGINE_FILES_MAX; i++)
        table[i] = i < count ? engine->files[i] : -1;
}

static int prepare_ring(struct engine *engine, unsigned file_count)
{
    static const struct io_uring_restriction allowed[] = {
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITEV},
        {.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC},
        {.opcode = IORING_RESTRICTION_SQE_FLAGS_REQUIRED, .sqe_flags = IOSQE_FIXED_FILE},
        {.opcode = IORING_RESTRICTION_REGISTER_OP, .register_op = IORING_REGISTER_FILES_UPDATE},
    };
    struct io_uring *ring = &engine->ring;
    unsigned workers[2] = {WORKERS_MAX, WORKERS_MAX};
    int table[ENGINE_FILES_MAX];

    list_files(engine, file_count, table);
    /* If the kernel lacks this call, the ring's depth still limits the number of workers. */
    ring_register(ring, IORING_REGISTER_IOWQ_MAX_WORKERS, workers, ARRAY_LEN(workers));
    TRY(ring_register(ring, IORING_REGISTER_FILES, table, ARRAY_LEN(table)));
    TRY(ring_register(ring, IORING_REGISTER_RESTRICTIONS, allowed, ARRAY_LEN(allowed)));
    TRY(ring_register(ring, IORING_REGISTER_ENABLE_RINGS, NULL, 0));

    /* A seccomp filter may allow creating a ring but not entering it. Check for that now, because
     * no request would ever finish. */
    return syscall(SYS_io_uring_enter, ring->ring_fd, 0, 0, 0, NULL, 0) < 0 ? -1 : 0;
}

static int make_ring(struct engine *engine, unsigned file_count, struct error *err)
{
    int result = io_uring_queue_init(ENGINE_DEPTH, &engine->ring, IORING_SETUP_R_DISABLED);

    if (result < 0) {
        errno = -result;
        return error_errno(err, "cannot use io_uring");
    }
    if (prepare_ring(engine, file_count) < 0) {
        error_record_errno(err, "cannot set up a restricted io_uring");
        io_uring_queue_exit(&engine->ring);
        return -1;
    }
    engine->has_ring = true;
    return 0;
}

void engine_make_spare_ring(void)
{
    struct error ignored;

    make_ring(&spare, 0, &ignored);
}

int engine_use_ring(struct engine *engine, unsigned file_count, struct error *err)
{
    if (!spare.has_ring)
        return make_ring(engine, file_count, err);
    engine->ring = spare.ring;
    engine->has_ring = true;
    spare.has_ring = false;
    if (engine_update_files(engine, file_count, err) < 0) {
        engine_close(engine);
        return -1;
    }
    return 0;
}

int engine_update_files(struct engine *engine, unsigned file_count, struct error *err)
{
    int table[ENGINE_FILES_MAX];
    struct io_uring_files_update update = {.fds = (uintptr_t)table};

    list_files(engine, file_count, table);
    if (engine->has_ring && ring_register(&engine->ring, IORING_REGISTER_FILES_UPDATE, &update,
                                          ARRAY_LEN(table)) != ARRAY_LEN(table))
        return error_errno(err, "cannot change the files of an io_uring");
    return 0;
}

void engine_close(struct engine *engine)
{
    if (engine->has_ring)
        io_uring_queue_exit(&engine->ring);
    engine->has_ring = false;
}

int engine_fd(const struct engine *engine)
{
    return engine->has_ring ? engine->ring.ring_fd : -1;
}

static ssize_t call(int fd, const struct operation *operation)
{
    const struct buffers *buffers = &operation->buffers;

    switch (operation->kind) {
    case OPERATION_READ:
        return preadv(fd, buffers->parts, (int)buffers->count, (off_t)operation->offset);
    case OPERATION_WRITE:
        return pwritev(fd, buffers->parts, (int)buffers->count, (off_t)operation->offset);
    default:
        return fdatasync(fd);
    }
}

static void run_now(const struct engine *engine, struct operation *operation)
{
    ssize_t result = TEMP_FAILURE_RETRY(call(engine->files[operation->file], operation));

    operation->result = result < 0 ? -errno : result;
}

static bool read_if_cached(const struct engine *engine, struct operation *operation)
{
    const struct buffers *buffers = &operation->buffers;

    operation->result = preadv2(engine->files[operation->file], buffers->parts, (int)buffers->count,
                                (off_t)operation->offset, RWF_NOWAIT);
    return operation->result > 0;
}

/* Writes synchronously, unless a recent write was slow or the ring is busy. Most file systems
 * cannot say in advance whether a buffered write would block, and an operation on the ring may hold
 * the file's lock. */
static bool write_unless_slow(struct engine *engine, struct operation *operation)
{
    int64_t start = clock_now();

    if (engine->on_ring > 0 || start < engine->writes_are_slow_until)
        return false;
    run_now(engine, operation);

    int64_t end = clock_now();
    if (end - start > SLOW_WRITE_NS)
        engine->writes_are_slow_until = end + SLOW_PERIOD_NS;
    return true;
}

static bool run_without_ring(struct engine *engine, struct operation *operation)
{
    if (!engine->has_ring) {
        run_now(engine, operation);
        return true;
    }
    if (operation->kind == OPERATION_FLUSH || operation->buffers.size > SMALL_MAX)
        return false;
    return operation->kind == OPERATION_READ ? read_if_cached(engine, operation)
                                             : write_unless_slow(engine, operation);
}

void engine_start(struct engine *engine, struct operation *operation)
{
    const struct buffers *buffers = &operation->buffers;
    int file = (int)operation->file;

    if (run_without_ring(engine, operation)) {
        engine->finished[engine->finished_count++] = operation;
        return;
    }

    struct io_uring_sqe *entry = io_uring_get_sqe(&engine->ring);
    if (operation->kind == OPERATION_READ)
        io_uring_prep_readv(entry, file, buffers->parts, buffers->count, operation->offset);
    else if (operation->kind == OPERATION_WRITE)
        io_uring_prep_writev(entry, file, buffers->parts, buffers->count, operation->offset);
    else
        io_uring_prep_fsync(entry, file, IORING_FSYNC_DATASYNC);
    io_uring_sqe_set_flags(entry, IOSQE_FIXED_FILE);
    io_uring_sqe_set_data(entry, operation);
    engine->on_ring++;
}

struct operation *engine_collect(struct engine *engine, bool wait)
{
    struct io_uring *ring = &engine->ring;
    struct io_uring_cqe *completion;

    if (engine->finished_count > 0)
        return engine->finished[--engine->finished_count];
    if (!engine->has_ring)
        return NULL;

    /* A submission fails only if memory is short or a signal arrives, so the loop retries it. */
    while (io_uring_peek_cqe(ring, &completion) != 0) {
        if (!wait && io_uring_sq_ready(ring) == 0)
            return NULL;
        io_uring_submit_and_wait(ring, wait);
    }

    struct operation *operation = io_uring_cqe_get_data(completion);
    operation->result = completion->res;
    io_uring_cqe_seen(ring, completion);
    engine->on_ring--;
    /* The kernel cancels an operation if it cannot start a worker, as at the task limit. */
    if (operation->result == -ECANCELED || operation->result == -EAGAIN ||
        operation->result == -EINTR)
        run_now(engine, operation);
    return operation;
}
