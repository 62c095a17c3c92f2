/* Tests the I/O engine. io_uring operations bypass seccomp, so the ring itself must refuse
 * forbidden ones. Small operations do not use the ring. */
#include "virtio/engine.h"

#include "base/clock.h"
#include "tests/unit/test.h"

static struct engine engine;
static int file;
static char text[8];
static struct iovec part = {text, sizeof text};

static void open_ring(void)
{
    file = file_holding("allowed", sizeof text);
    engine_init(&engine, &file);
    if (engine_use_ring(&engine, 1, &err) < 0)
        test_skip(err.message);
}

static struct io_uring_sqe *next_entry(void)
{
    if (!engine.has_ring)
        open_ring();
    return io_uring_get_sqe(&engine.ring);
}

static ssize_t result_of(struct io_uring_sqe *entry, unsigned flags)
{
    struct operation operation;

    io_uring_sqe_set_flags(entry, flags);
    io_uring_sqe_set_data(entry, &operation);
    engine.on_ring++;
    return engine_collect(&engine, true)->result;
}

static ssize_t read_file(int fd, unsigned flags)
{
    struct io_uring_sqe *entry = next_entry();

    io_uring_prep_readv(entry, fd, &part, 1, 0);
    return result_of(entry, flags);
}

TEST(the_ring_reads_only_its_registered_files)
{
    int other = file_holding("secret!", sizeof text);

    ck_assert_int_eq(read_file(0, IOSQE_FIXED_FILE), sizeof text);
    ck_assert_int_eq(read_file(1, IOSQE_FIXED_FILE), -EBADF);
    ck_assert_int_eq(read_file(other, 0), -EACCES);
    ck_assert_str_eq(text, "allowed");
}

static const int forbidden[] = {IORING_OP_NOP,   IORING_OP_READ,      IORING_OP_OPENAT,
                                IORING_OP_CLOSE, IORING_OP_FALLOCATE, IORING_OP_FILES_UPDATE};

TEST_EACH(the_ring_refuses_every_other_operation, forbidden)
{
    struct io_uring_sqe *entry = next_entry();

    io_uring_prep_rw(forbidden[row], entry, 0, NULL, 0, 0);
    ck_assert_int_eq(result_of(entry, IOSQE_FIXED_FILE), -EACCES);
    ck_assert_int_eq(read_file(0, IOSQE_FIXED_FILE), sizeof text);
}

TEST(the_files_of_the_ring_can_be_changed_and_nothing_else_registered)
{
    ck_assert_int_eq(read_file(0, IOSQE_FIXED_FILE), sizeof text);
    ck_assert_int_eq(io_uring_unregister_files(&engine.ring), -EACCES);
    ck_assert_int_eq(io_uring_register_buffers(&engine.ring, &part, 1), -EACCES);

    file = file_holding("another", sizeof text);
    assert_ok(engine_update_files(&engine, 1, &err));
    ck_assert_int_eq(read_file(0, IOSQE_FIXED_FILE), sizeof text);
    ck_assert_str_eq(text, "another");
    assert_ok(engine_update_files(&engine, 0, &err));
    ck_assert_int_eq(read_file(0, IOSQE_FIXED_FILE), -EBADF);
}

static bool write_takes_the_ring(size_t size)
{
    static char data[MIB];
    struct operation write = {OPERATION_WRITE, .buffers = {&(struct iovec){data, size}, 1, size}};

    engine_start(&engine, &write);

    bool queued = io_uring_sq_ready(&engine.ring) > 0;
    ck_assert_int_eq(engine_collect(&engine, true)->result, size);
    return queued;
}

TEST(a_small_write_takes_the_ring_only_while_the_host_is_slow)
{
    open_ring();
    ck_assert(write_takes_the_ring(MIB));
    ck_assert(!write_takes_the_ring(PAGE_BYTES));
    engine.writes_are_slow_until = NEVER;
    ck_assert(write_takes_the_ring(PAGE_BYTES));
}
