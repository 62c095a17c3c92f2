/* virtio-blk. Most tests run once on plain system calls and once on io_uring. */
#include "virtio/block.h"
#include "virtio/flusher.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/virtio_blk.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "snapshot/flatten.h"
#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"
#include "virtio/backlog.h"
#include "virtio/engine.h"

#define TEST_ENGINES(name) TEST_ROWS(name, 2)
#define ON_ENGINE(row) ((struct block_options){.id = "disk", .flush = true, .io_uring = (row)})

#define SECTOR UINT64_C(512)
/* The last page is not whole. */
#define DISK_SIZE (MIB + 3 * SECTOR)
#define SECTORS (DISK_SIZE / SECTOR)
#define UNANSWERED 0xff

static struct driver guest;
static uint8_t original[DISK_SIZE]; /* the image */
static uint8_t expected[DISK_SIZE]; /* what the guest should see */
static int image, top;
static int tops_own; /* the descriptor by which the stack writes to the top */

struct request {
    uint8_t *data, *status;
};

static void plug(struct stack *stack, struct block_options options)
{
    assert_ok(block_create(&guest.host, stack, &options, &guest.device, &err));
}

static void start(struct stack *stack, struct block_options options)
{
    struct engine probe;

    engine_init(&probe, &image);
    if (options.io_uring && engine_use_ring(&probe, 1, &err) < 0)
        test_skip(err.message);
    engine_close(&probe);
    driver_open(&guest, 64 * MIB);
    plug(stack, options);
    driver_start(&guest, guest.device->offered);
}

static struct stack open_image(void)
{
    struct stack stack;

    random_fill(1, original, DISK_SIZE);
    memcpy(expected, original, DISK_SIZE);
    image = file_holding(original, DISK_SIZE);
    assert_ok(stack_open(&stack, dup(image), &err));
    return stack;
}

static void start_raw(struct block_options options)
{
    struct stack stack = open_image();

    start(&stack, options);
}

/* Over the image, a layer with new data in pages 1 and 2 and zeros in page 4; then a top. */
static void start_stack(struct block_options options)
{
    struct layer_run runs[] = {{1, 2, RUN_DATA}, {4, 1, RUN_ZERO}};
    struct stack stack = open_image();

    random_fill(2, expected + PAGE_BYTES, 2 * PAGE_BYTES);
    memset(expected + 4 * PAGE_BYTES, 0, PAGE_BYTES);
    top = file_holding("", 0);

    int layer = layer_holding(expected, &(struct layer_index){DISK_SIZE, runs, ARRAY_LEN(runs)});
    assert_ok(stack_add_layer(&stack, layer, &err));
    assert_ok(stack_add_top(&stack, tops_own = dup(top), &err));
    start(&stack, options);
}

/* As Linux does it: one indirect table. The data is split unevenly, and starts as noise. */
static struct request add(uint32_t type, uint64_t sector, uint32_t size)
{
    struct virtio_blk_outhdr header = {.type = type, .sector = sector};
    bool sends = type == VIRTIO_BLK_T_OUT || type == VIRTIO_BLK_T_DISCARD;
    uint16_t flags = VRING_DESC_F_NEXT | (sends ? 0 : VRING_DESC_F_WRITE);
    uint64_t data = driver_allocate(&guest, NULL, size);
    uint64_t status = driver_allocate(&guest, &(uint8_t){UNANSWERED}, 1);
    struct vring_desc table[] = {
        {driver_allocate(&guest, &header, sizeof header), sizeof header, VRING_DESC_F_NEXT, 1},
        {data, size / 3, flags, 2},
        {data + size / 3, size - size / 3, flags, 3},
        WRITABLE(status, 1),
    };
    struct vring_desc indirect = {driver_allocate(&guest, table, sizeof table), sizeof table,
                                  VRING_DESC_F_INDIRECT};

    random_fill(data, driver_at(&guest, data), MIN(size, DISK_SIZE));
    driver_add(&guest, 0, &indirect, 1);
    return (struct request){driver_at(&guest, data), driver_at(&guest, status)};
}

static struct request add_write(uint64_t sector, uint32_t size)
{
    struct request request = add(VIRTIO_BLK_T_OUT, sector, size);

    memcpy(expected + sector * SECTOR, request.data, size);
    return request;
}

/* Returns how many bytes the device says it wrote. */
static uint32_t await(void)
{
    driver_kick(&guest, 0);
    return driver_await(&guest, 0)->len;
}

static uint8_t status_of(struct request request)
{
    await();
    return *request.status;
}

static void assert_reads_as_expected(uint64_t sector, uint32_t size)
{
    struct request request = add(VIRTIO_BLK_T_IN, sector, size);

    ck_assert_uint_eq(await(), size + 1);
    ck_assert_uint_eq(*request.status, VIRTIO_BLK_S_OK);
    ck_assert(memcmp(request.data, expected + sector * SECTOR, size) == 0);
}

static bool image_is(const uint8_t *bytes)
{
    static uint8_t stored[DISK_SIZE];

    MUST(io_pread(image, stored, DISK_SIZE, 0) == 0);
    return length_of(image) == DISK_SIZE && memcmp(stored, bytes, DISK_SIZE) == 0;
}

TEST_ENGINES(a_raw_image_is_read_and_written_in_place)
{
    start_raw(ON_ENGINE(row));
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), SECTORS);
    ck_assert_uint_eq(status_of(add_write(3, 20 * SECTOR)), VIRTIO_BLK_S_OK);
    assert_reads_as_expected(0, DISK_SIZE);
    ck_assert(image_is(expected));
}

TEST_ENGINES(one_read_spans_the_image_a_layer_its_zeros_and_the_top)
{
    start_stack(ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add_write(16, PAGE_BYTES)), VIRTIO_BLK_S_OK);
    assert_reads_as_expected(1, 6 * PAGE_BYTES);
    ck_assert(image_is(original));
}

TEST_ENGINES(a_write_to_part_of_a_page_keeps_the_rest)
{
    static const uint64_t sectors[] = {1, 15, 33, SECTORS - 2};

    start_stack(ON_ENGINE(row));
    for (size_t i = 0; i < ARRAY_LEN(sectors); i++)
        ck_assert_uint_eq(status_of(add_write(sectors[i], 2 * SECTOR)), VIRTIO_BLK_S_OK);
    assert_reads_as_expected(0, DISK_SIZE);
    ck_assert(image_is(original));
}

TEST_ENGINES(an_empty_write_changes_nothing)
{
    start_stack(ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add_write(1, 0)), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(status_of(add_write(SECTORS, 0)), VIRTIO_BLK_S_OK);
    assert_reads_as_expected(0, DISK_SIZE);
}

/* Whole pages first, which fill the engine; then writes that share pages with their neighbours. */
TEST_ENGINES(a_full_ring_of_writes_in_flight_all_land)
{
    struct request requests[QUEUE_SIZE_MAX];

    start_stack(ON_ENGINE(row));
    for (uint64_t i = 0; i < QUEUE_SIZE_MAX; i++)
        requests[i] = i < 128 ? add_write(8 * i, 8 * SECTOR) : add_write(7 * i + 130, 7 * SECTOR);
    for (size_t i = 0; i < QUEUE_SIZE_MAX; i++)
        await();
    for (size_t i = 0; i < QUEUE_SIZE_MAX; i++)
        ck_assert_uint_eq(*requests[i].status, VIRTIO_BLK_S_OK);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(a_device_that_yields_its_turn_comes_back_unasked)
{
    struct request requests[3 * DEVICE_TURN_BYTES / MIB];

    start_stack(ON_ENGINE(row));
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        requests[i] = add(VIRTIO_BLK_T_IN, 0, MIB);
    device_serve(guest.device);
    ck_assert_uint_lt(guest.queues[0].ring.used->idx, ARRAY_LEN(requests));
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        driver_await(&guest, 0);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        ck_assert(memcmp(requests[i].data, expected, MIB) == 0);
}

TEST_ENGINES(a_request_past_the_end_or_of_part_of_a_sector_fails)
{
    static const struct {
        uint64_t sector;
        uint32_t size;
    } requests[] = {
        {SECTORS - 1, 2 * SECTOR}, {SECTORS, SECTOR},           {SECTORS + 1, 0},
        {UINT64_MAX, 2 * SECTOR},  {UINT64_C(1) << 55, SECTOR}, {0, SECTOR - 1},
    };

    start_raw(ON_ENGINE(row));
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        for (uint32_t type = VIRTIO_BLK_T_IN; type <= VIRTIO_BLK_T_OUT; type++)
            ck_assert_uint_eq(status_of(add(type, requests[i].sector, requests[i].size)),
                              VIRTIO_BLK_S_IOERR);
    }
    assert_reads_as_expected(SECTORS - 1, SECTOR);
    ck_assert(image_is(original));
}

/* Each buffer is the same memory, so a small guest can ask for gigabytes. */
static uint8_t status_of_reading(uint16_t buffers, uint32_t size)
{
    struct virtio_blk_outhdr header = {.type = VIRTIO_BLK_T_IN};
    uint64_t status = driver_allocate(&guest, &(uint8_t){UNANSWERED}, 1);
    struct vring_desc parts[QUEUE_SIZE_MAX];

    parts[0] = READABLE(driver_allocate(&guest, &header, sizeof header), sizeof header);
    for (uint16_t i = 1; i <= buffers; i++)
        parts[i] = WRITABLE(16 * MIB, size);
    parts[buffers + 1] = WRITABLE(status, 1);
    driver_add(&guest, 0, parts, buffers + 2U);
    return status_of((struct request){.status = driver_at(&guest, status)});
}

TEST(a_request_above_the_limit_fails_though_the_disk_is_larger)
{
    struct stack stack;

    image = file_holding("", 0);
    MUST(ftruncate(image, 8 * GIB) == 0);
    assert_ok(stack_open(&stack, dup(image), &err));
    start(&stack, ON_ENGINE(false));
    ck_assert_uint_eq(status_of_reading(1, BLOCK_REQUEST_MAX + SECTOR), VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(status_of_reading(100, BLOCK_REQUEST_MAX), VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(status_of_reading(32, BLOCK_REQUEST_MAX / 32), VIRTIO_BLK_S_OK);
}

TEST_ENGINES(a_read_only_drive_refuses_writes_whatever_the_driver_agreed_to)
{
    start_raw((struct block_options){.id = "disk", .read_only = true, .io_uring = row});
    ck_assert(driver_get(&guest, VIRTIO_MMIO_DEVICE_FEATURES) & FEATURE(VIRTIO_BLK_F_RO));
    driver_start(&guest, LINUX_FEATURES);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_OUT, 0, SECTOR)), VIRTIO_BLK_S_IOERR);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(a_read_that_the_host_cuts_short_is_an_error)
{
    start_raw(ON_ENGINE(row));
    MUST(ftruncate(image, 10 * SECTOR + 1) == 0);
    assert_reads_as_expected(0, 10 * SECTOR);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_IN, 0, 11 * SECTOR)), VIRTIO_BLK_S_IOERR);
}

TEST_ENGINES(a_write_that_the_host_refuses_leaves_the_old_data)
{
    struct stack stack = open_image();
    int full = memfd_create("full", MFD_ALLOW_SEALING);

    MUST(fcntl(full, F_ADD_SEALS, F_SEAL_GROW) == 0);
    assert_ok(stack_add_top(&stack, full, &err));
    start(&stack, ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_OUT, 8, PAGE_BYTES)), VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_OUT, 1, SECTOR)), VIRTIO_BLK_S_IOERR);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(a_flush_succeeds_where_it_is_offered)
{
    start_stack(ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_FLUSH, 0, 0)), VIRTIO_BLK_S_OK);
}

/* A pipe cannot be synced, which shows that the flush reached the host. */
TEST_ENGINES(a_flush_that_the_host_fails_is_an_error)
{
    struct stack stack = open_image();
    int ends[2];

    MUST(pipe(ends) == 0 && dup2(ends[1], stack.files[0]) >= 0);
    start(&stack, ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_FLUSH, 0, 0)), VIRTIO_BLK_S_IOERR);
}

/* /dev/null takes a write, and cannot be synced. */
TEST_ROWS(a_write_is_synced_only_if_the_driver_has_declined_to_flush, 2)
{
    struct stack stack = open_image();

    MUST(dup2(open("/dev/null", O_RDWR), stack.files[0]) >= 0);
    driver_open(&guest, 64 * MIB);
    plug(&stack, ON_ENGINE(0));
    driver_start(&guest, guest.device->offered & ~(row ? FEATURE(VIRTIO_BLK_F_FLUSH) : 0));
    ck_assert_uint_eq(status_of(add_write(0, PAGE_BYTES)),
                      row ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
}

TEST(requests_that_were_not_offered_are_unsupported)
{
    start_raw((struct block_options){.id = "disk"});
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_FLUSH, 0, 0)), VIRTIO_BLK_S_UNSUPP);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_DISCARD, 0, 16)), VIRTIO_BLK_S_UNSUPP);
}

TEST(the_serial_number_is_the_start_of_the_id)
{
    start_raw((struct block_options){.id = "an_id_of_more_than_twenty_bytes"});

    struct request request = add(VIRTIO_BLK_T_GET_ID, 0, 64);
    ck_assert_uint_eq(await(), VIRTIO_BLK_ID_BYTES + 1);
    ck_assert_mem_eq(request.data, "an_id_of_more_than_t", VIRTIO_BLK_ID_BYTES);
}

TEST(buffers_may_be_split_anywhere_but_the_header_and_status_must_be_there)
{
    start_raw(ON_ENGINE(false));

    uint64_t header = driver_allocate(&guest, &(struct virtio_blk_outhdr){.sector = 1}, 16);
    uint64_t reply = driver_allocate(&guest, NULL, SECTOR + 1);
    uint8_t *status = driver_at(&guest, reply + SECTOR);
    struct vring_desc parts[] = {READABLE(header, 9), READABLE(header + 9, 7),
                                 WRITABLE(reply, SECTOR + 1)};

    driver_add(&guest, 0, parts, 3);
    ck_assert_uint_eq(await(), SECTOR + 1);
    ck_assert_mem_eq(driver_at(&guest, reply), expected + SECTOR, SECTOR);
    driver_add(&guest, 0, parts + 1, 2);
    ck_assert_uint_eq(await(), 1);
    ck_assert_uint_eq(*status, VIRTIO_BLK_S_IOERR);
    driver_add(&guest, 0, parts, 2);
    ck_assert_uint_eq(await(), 0);
}

/* io_uring hands each flush to a worker, so they are still in flight when the device returns. */
static void put_in_flight(struct request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        requests[i] = i % 2 ? add(VIRTIO_BLK_T_FLUSH, 0, 0) : add_write(8 * i, PAGE_BYTES);
    device_serve(guest.device);
}

TEST_ENGINES(requests_in_flight_are_finished_and_announced_before_a_save)
{
    struct request requests[ENGINE_DEPTH];

    start_raw(ON_ENGINE(row));
    vring_used_event(&guest.queues[0].ring) = ENGINE_DEPTH - 1;
    put_in_flight(requests, ENGINE_DEPTH);

    struct state_reader saved = driver_save(&guest);
    for (size_t i = 0; i < ENGINE_DEPTH; i++)
        ck_assert(driver_take(&guest, 0) && *requests[i].status == VIRTIO_BLK_S_OK);

    struct stack stack;
    assert_ok(stack_open(&stack, dup(image), &err));
    plug(&stack, ON_ENGINE(row));
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_VRING);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(nothing_is_in_flight_once_a_reset_returns)
{
    struct request requests[ENGINE_DEPTH];

    start_raw(ON_ENGINE(row));
    put_in_flight(requests, ENGINE_DEPTH);
    driver_set(&guest, VIRTIO_MMIO_STATUS, 0);
    for (size_t i = 0; i < ENGINE_DEPTH; i++)
        ck_assert_uint_eq(*requests[i].status, VIRTIO_BLK_S_OK);
}

TEST_ENGINES(a_sealed_top_holds_the_writes_that_were_in_flight)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    struct request requests[ENGINE_DEPTH];

    start_stack(ON_ENGINE(row));
    put_in_flight(requests, ENGINE_DEPTH);
    assert_ok(block_seal(guest.device, &err));
    assert_ok(layer_read_index(top, &index, &err));
    ck_assert_uint_eq(index.count, ENGINE_DEPTH / 2);
}

TEST_ENGINES(a_pushed_top_holds_the_writes_that_were_in_flight_and_gets_no_more)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    struct request requests[ENGINE_DEPTH];
    int next = file_holding("", 0);

    start_stack(ON_ENGINE(row));
    put_in_flight(requests, ENGINE_DEPTH);
    assert_ok(block_push_top(guest.device, dup(top), dup(next), -1, &err));
    for (size_t i = 0; i < ENGINE_DEPTH; i++)
        driver_await(&guest, 0);
    add_write(0, SECTOR);
    driver_kick(&guest, 0);
    driver_await(&guest, 0);
    assert_ok(block_seal(guest.device, &err));

    assert_ok(layer_read_index(top, &index, &err));
    ck_assert_uint_eq(index.count, ENGINE_DEPTH / 2);
    layer_index_free(&index);
    assert_ok(layer_read_index(next, &index, &err));
    ck_assert_uint_eq(index.count, 1);
}

/* What a crash at this instant would leave: copies of the two files, recovered. */
static uint64_t pages_after_a_crash(int map)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    AUTO_CLOSE int copy = file_holding("", 0);
    uint8_t page[PAGE_BYTES];

    assert_ok(file_copy(top, copy, &err));
    assert_ok(top_recover(copy, map, DISK_SIZE, &err));
    assert_ok(layer_read_index(copy, &index, &err));
    for (size_t i = 0; i < index.count; i++) {
        uint64_t start = index.runs[i].first * PAGE_BYTES;

        MUST(io_pread(copy, page, sizeof page, start) == 0);
        ck_assert(memcmp(page, expected + start, sizeof page) == 0);
    }
    return layer_index_data_pages(&index);
}

static int attach_map(void)
{
    int map = file_holding("", 0);

    assert_ok(block_set_map(guest.device, dup(map), &err));
    return map;
}

static uint8_t flush(void)
{
    return status_of(add(VIRTIO_BLK_T_FLUSH, 0, 0));
}

TEST_ENGINES(a_map_lists_what_was_written_before_it_and_before_each_flush)
{
    start_stack(ON_ENGINE(row));
    status_of(add_write(0, PAGE_BYTES));

    int map = attach_map();
    ck_assert_uint_eq(pages_after_a_crash(map), 1);
    status_of(add_write(17, SECTOR));
    ck_assert_uint_eq(pages_after_a_crash(map), 1);
    ck_assert_uint_eq(flush(), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(pages_after_a_crash(map), 2);

    assert_ok(block_set_map(guest.device, -1, &err));
    status_of(add_write(80, PAGE_BYTES));
    ck_assert_uint_eq(flush(), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(pages_after_a_crash(map), 2);
}

TEST_ENGINES(a_guest_that_cannot_flush_writes_through_to_a_mapped_top)
{
    start_stack((struct block_options){.id = "disk", .io_uring = row});

    int map = attach_map();
    for (uint64_t i = 0; i < QUEUE_SIZE_MAX; i++)
        add_write(8 * i, PAGE_BYTES);
    for (uint64_t i = 1; i <= QUEUE_SIZE_MAX; i++) {
        await();
        if (i % 50 == 1)
            ck_assert_uint_ge(pages_after_a_crash(map), guest.queues[0].ring.used->idx);
    }
    ck_assert_uint_eq(pages_after_a_crash(map), QUEUE_SIZE_MAX);
}

TEST_ENGINES(a_push_completes_the_old_map_and_starts_the_new_one)
{
    int next = file_holding("", 0), next_map = file_holding("", 0);

    start_stack(ON_ENGINE(row));

    int map = attach_map();
    status_of(add_write(0, 3 * PAGE_BYTES));
    assert_ok(block_push_top(guest.device, dup(top), dup(next), dup(next_map), &err));
    status_of(add_write(80, PAGE_BYTES));
    ck_assert_uint_eq(flush(), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(pages_after_a_crash(map), 3);
    top = next;
    ck_assert_uint_eq(pages_after_a_crash(next_map), 1);
}

static int full_event;

static struct block_options with_event(int row)
{
    struct block_options options = ON_ENGINE(row);

    full_event = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK);
    options.space.full_event = &full_event;
    return options;
}

static bool says_full(void)
{
    return poll(&(struct pollfd){full_event, POLLIN}, 1, 0) > 0;
}

static void await_full(void)
{
    driver_kick(&guest, 0);
    while (!says_full())
        loop_turn(&guest.loop, NEVER);
}

/* Setting the map makes the ring take up the new file. */
static void put_top_on(int file)
{
    MUST(dup2(file, tops_own) >= 0);
    assert_ok(block_set_map(guest.device, -1, &err));
}

static int full_disk(void)
{
    return open("/dev/full", O_RDWR);
}

/* One write is large enough for the ring, and one needs a page copied up. */
TEST_ENGINES(writes_that_find_no_room_wait_for_it_while_reads_go_on)
{
    struct request requests[200];

    start_stack(with_event(row));
    put_top_on(full_disk());
    requests[0] = add_write(1700, 128 * KIB);
    requests[1] = add_write(9, SECTOR);
    for (uint64_t i = 2; i < ARRAY_LEN(requests); i++)
        requests[i] = add_write(8 * i, PAGE_BYTES);
    await_full();
    assert_reads_as_expected(0, PAGE_BYTES);
    for (int64_t until = deadline_in_ms(3 * BACKLOG_RETRY_MS); clock_now() < until;) {
        loop_turn(&guest.loop, until);
        ck_assert(says_full() && !driver_take(&guest, 0));
    }

    put_top_on(top);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        driver_await(&guest, 0);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++)
        ck_assert_uint_eq(*requests[i].status, VIRTIO_BLK_S_OK);
    ck_assert(!says_full());
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(a_drive_with_no_top_passes_a_full_disk_on_to_the_guest)
{
    struct stack stack = open_image();
    struct block_options options = with_event(row);

    options.space.reserve = UINT64_C(1) << 60;
    MUST(dup2(full_disk(), stack.files[0]) >= 0);
    start(&stack, options);
    ck_assert_uint_eq(status_of(add_write(0, PAGE_BYTES)), VIRTIO_BLK_S_IOERR);
    ck_assert(!says_full() && !(guest.device->offered & FEATURE(VIRTIO_BLK_F_DISCARD)));
}

TEST(a_flush_waits_for_room_for_the_map)
{
    int map = file_holding("", 0), maps_own = dup(map);

    start_stack(with_event(false));
    assert_ok(block_set_map(guest.device, maps_own, &err));
    status_of(add_write(0, PAGE_BYTES));
    MUST(dup2(full_disk(), maps_own) >= 0);

    struct request request = add(VIRTIO_BLK_T_FLUSH, 0, 0);
    await_full();
    ck_assert_uint_eq(*request.status, UNANSWERED);
    MUST(dup2(map, maps_own) >= 0);
    ck_assert_uint_eq(status_of(request), VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(pages_after_a_crash(map), 1);
}

/* A later read has overtaken the writes, and another write has not been looked at yet. */
TEST_ENGINES(waiting_writes_are_saved_and_done_once_after_a_restore)
{
    struct stack stack = open_image();

    assert_ok(stack_add_top(&stack, tops_own = file_holding("", 0), &err));
    start(&stack, with_event(row));
    put_top_on(full_disk());
    add_write(8, PAGE_BYTES);
    add_write(17, SECTOR);
    await_full();
    assert_reads_as_expected(0, PAGE_BYTES);
    add_write(80, PAGE_BYTES);

    struct state_reader saved = driver_save(&guest);
    assert_ok(stack_open(&stack, dup(image), &err));
    assert_ok(stack_add_top(&stack, file_holding("", 0), &err));
    plug(&stack, ON_ENGINE(row));
    assert_ok(driver_restore(&guest, &saved, &err));
    for (int i = 0; i < 3; i++)
        driver_await(&guest, 0);
    assert_reads_as_expected(0, DISK_SIZE);
    ck_assert_uint_eq(guest.queues[0].ring.used->idx, 5);
}

TEST(a_reset_drops_the_waiting_writes)
{
    start_stack(with_event(false));
    put_top_on(full_disk());
    add(VIRTIO_BLK_T_OUT, 0, PAGE_BYTES);
    await_full();
    driver_start(&guest, guest.device->offered);
    ck_assert(!says_full());
    put_top_on(top);
    loop_turn(&guest.loop, deadline_in_ms(2 * BACKLOG_RETRY_MS));
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST(a_chain_that_is_offered_again_and_again_does_not_grow_the_backlog_past_its_limit)
{
    start_stack(with_event(false));
    put_top_on(full_disk());
    add_write(0, PAGE_BYTES);
    for (int i = 0; i < QUEUE_SIZE_MAX + 50; i++) {
        driver_offer(&guest, 0, 0);
        device_serve(guest.device);
    }
    ck_assert_uint_eq(guest.device->queues[0].next_available, QUEUE_SIZE_MAX);
}

static uint8_t status_of_discard(struct virtio_blk_discard_write_zeroes range)
{
    struct request request = add(VIRTIO_BLK_T_DISCARD, 0, sizeof range);

    memcpy(request.data, &range, sizeof range);
    return status_of(request);
}

static void discard_pages(uint64_t first, uint32_t count)
{
    ck_assert_uint_eq(
        status_of_discard((struct virtio_blk_discard_write_zeroes){8 * first, 8 * count}),
        VIRTIO_BLK_S_OK);
    memset(expected + first * PAGE_BYTES, 0, count * PAGE_BYTES);
}

static uint64_t pages_used_by(int fd)
{
    struct stat info;

    MUST(fstat(fd, &info) == 0);
    return (uint64_t)info.st_blocks * S_BLKSIZE / PAGE_BYTES;
}

TEST_ENGINES(a_discard_frees_whole_pages_and_leaves_parts_of_pages)
{
    start_stack(ON_ENGINE(row));
    status_of(add_write(0, 100 * PAGE_BYTES));
    ck_assert_uint_eq(status_of_discard((struct virtio_blk_discard_write_zeroes){7, 8 * 90 + 2}),
                      VIRTIO_BLK_S_OK);
    memset(expected + PAGE_BYTES, 0, 90 * PAGE_BYTES);
    ck_assert_uint_eq(pages_used_by(top), 10);
    discard_pages(200, 5);
    status_of(add_write(8 * 201 + 1, SECTOR));
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST(a_discard_outside_the_disk_or_with_flags_is_refused)
{
    static const struct virtio_blk_discard_write_zeroes outside[] = {
        {SECTORS - 8, 16}, {UINT64_MAX - 7, 16}, {UINT64_C(1) << 55, 8}, {0, UINT32_MAX}};

    start_stack(ON_ENGINE(false));
    for (size_t i = 0; i < ARRAY_LEN(outside); i++)
        ck_assert_uint_eq(status_of_discard(outside[i]), VIRTIO_BLK_S_IOERR);
    ck_assert_uint_eq(status_of_discard((struct virtio_blk_discard_write_zeroes){0, 8, 1}),
                      VIRTIO_BLK_S_UNSUPP);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_DISCARD, 0, 32)), VIRTIO_BLK_S_IOERR);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST_ENGINES(a_page_that_is_discarded_and_written_again_outlives_a_crash)
{
    start_stack(ON_ENGINE(row));

    int map = attach_map();
    status_of(add_write(0, 3 * PAGE_BYTES));
    flush();
    discard_pages(1, 4);
    ck_assert_uint_eq(pages_after_a_crash(map), 3);
    status_of(add_write(8, PAGE_BYTES));
    flush();
    ck_assert_uint_eq(pages_after_a_crash(map), 5);
}

TEST(flattening_frees_the_pages_that_a_higher_layer_has_discarded)
{
    int next = file_holding("", 0), merged = file_holding("", 0);

    start_stack(ON_ENGINE(false));
    status_of(add_write(0, 200 * PAGE_BYTES));
    assert_ok(block_push_top(guest.device, dup(top), dup(next), -1, &err));
    discard_pages(5, 190);
    status_of(add_write(800, PAGE_BYTES));
    assert_ok(block_push_top(guest.device, dup(next), file_holding("", 0), -1, &err));
    assert_ok(layers_flatten((int[]){top, next}, 2, DISK_SIZE, merged, &err));
    assert_ok(block_merge(guest.device, 1, 2, dup(merged), &err));
    ck_assert_uint_lt(pages_used_by(merged), 20);
    assert_reads_as_expected(0, DISK_SIZE);
}

static void forbid_system_call(uint32_t number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {ARRAY_LEN(filter), filter};

    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

TEST_ROWS(a_flush_syncs_a_top_only_if_it_has_a_map_and_lists_no_page_that_failed_to_sync, 2)
{
    start_stack(ON_ENGINE(false));

    int map = row ? attach_map() : file_holding("", 0);
    status_of(add_write(0, PAGE_BYTES));

    uint64_t length = length_of(map);
    forbid_system_call(SYS_fdatasync);
    ck_assert_uint_eq(flush(), row ? VIRTIO_BLK_S_IOERR : VIRTIO_BLK_S_OK);
    ck_assert_uint_eq(length_of(map), length);
}

static const uint32_t ring_calls[] = {SYS_io_uring_setup, SYS_io_uring_register,
                                      SYS_io_uring_enter};

TEST_EACH(where_io_uring_is_forbidden_the_drive_works_and_says_so, ring_calls)
{
    struct stack stack = open_image();

    forbid_system_call(ring_calls[row]);
    test_capture_log();
    driver_open(&guest, 4 * MIB);
    plug(&stack, ON_ENGINE(true));
    assert_contains(test_log(), "drive disk falls back to plain reads and writes");
    driver_start(&guest, LINUX_FEATURES);
    ck_assert_uint_eq(status_of(add_write(3, SECTOR)), VIRTIO_BLK_S_OK);
    assert_reads_as_expected(0, DISK_SIZE);
}

TEST(where_io_uring_is_allowed_nothing_is_logged)
{
    test_capture_log();
    start_raw(ON_ENGINE(true));
    ck_assert_str_eq(test_log(), "");
}

TEST_ENGINES(a_swap_leaves_the_old_file_whole_and_tells_the_guest_the_new_size)
{
    struct stack smaller;

    start_raw(ON_ENGINE(row));
    ck_assert_uint_eq(status_of(add_write(0, SECTOR)), VIRTIO_BLK_S_OK);
    driver_take_interrupt(&guest);
    assert_ok(stack_open(&smaller, file_holding(original + SECTOR, 2 * SECTOR), &err));
    block_replace(guest.device, &smaller);
    ck_assert(image_is(expected));
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_CONFIG);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), 2);

    memcpy(expected, original + SECTOR, 2 * SECTOR);
    assert_reads_as_expected(0, 2 * SECTOR);
    ck_assert_uint_eq(status_of(add(VIRTIO_BLK_T_IN, 2, SECTOR)), VIRTIO_BLK_S_IOERR);
}

TEST_ROWS(a_flush_after_a_failed_sync_fails_though_its_own_sync_succeeds, 2)
{
    AUTO(stack_close) struct stack stack = {0};
    struct flusher flusher;

    assert_ok(stack_open_blank(&stack, MIB, &err));
    assert_ok(stack_add_top(&stack, file_holding("", 0), &err));
    assert_ok(top_map_open(&stack.map, file_holding("", 0), MIB, &err));
    flusher_begin(&flusher, &stack);
    flusher.operation.result = row ? -ENOSPC : 0;
    ck_assert_int_eq(flusher_advance(&flusher, &stack), row ? -EIO : 0);
    flusher_begin(&flusher, &stack);
    ck_assert_int_eq(flusher_advance(&flusher, &stack), row ? -EIO : 0);
}
