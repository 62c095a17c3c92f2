/* Queues, sound and hostile, under the simplest device. */
#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"
#include "virtio/rng.h"

#define MEMORY (32 * MIB)
#define BUFFER MIB
#define TABLE (2 * MIB)
#define INNER_TABLE (TABLE + 2 * sizeof(struct vring_desc))

enum {
    N = VRING_DESC_F_NEXT,
    W = VRING_DESC_F_WRITE,
    I = VRING_DESC_F_INDIRECT,
};

static struct driver guest;
static struct vring *const ring = &guest.queues[0].ring;

static void start(uint64_t features)
{
    driver_open(&guest, MEMORY);
    assert_ok(rng_create(&guest.host, &guest.device, &err));
    driver_start(&guest, features);
}

static bool request_is_served(void)
{
    driver_add(&guest, 0, &WRITABLE(BUFFER, 8), 1);
    driver_kick(&guest, 0);
    return driver_take(&guest, 0) != NULL;
}

static void assert_served(uint32_t written)
{
    driver_kick(&guest, 0);

    const struct vring_used_elem *used = driver_take(&guest, 0);
    ck_assert_ptr_nonnull(used);
    ck_assert_uint_eq(used->len, written);
    ck_assert(!driver_needs_reset(&guest));
    driver_take_interrupt(&guest);
}

static void assert_refused(const char *fault)
{
    driver_kick(&guest, 0);
    ck_assert_ptr_null(driver_take(&guest, 0));
    ck_assert(driver_needs_reset(&guest));
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_CONFIG);
    assert_contains(guest.device->queues[0].fault, fault);
}

struct tables {
    struct vring_desc direct[2], indirect[3];
};

static void offer(const struct tables *tables)
{
    ring->desc[QUEUE_SIZE_MAX - 1] = WRITABLE(BUFFER, 0);
    memcpy(ring->desc, tables->direct, sizeof tables->direct);
    memcpy(driver_at(&guest, TABLE), tables->indirect, sizeof tables->indirect);
    driver_offer(&guest, 0, 0);
}

/* Each sound chain has room for 8 bytes. */
static const struct {
    const char *fault;
    struct tables sound, hostile;
} chains[] = {
    {"loops", {{{BUFFER, 8, W, 0}}}, {{{BUFFER, 8, W | N, 0}}}},
    {"loops",
     {{{BUFFER, 4, W | N, 1}, {BUFFER, 4, W, 0}}},
     {{{BUFFER, 4, W | N, 1}, {BUFFER, 4, W | N, 0}}}},
    {"loops", {{{BUFFER, 0, W | N, 1}, {BUFFER, 8, W}}}, {{{BUFFER, 0, W | N, 0}}}},
    {"loops", {{{TABLE, 16, I}}, {{BUFFER, 8, W}}}, {{{TABLE, 16, I}}, {{BUFFER, 8, W | N, 0}}}},
    {"out of range", {{{BUFFER, 8, W | N, 255}}}, {{{BUFFER, 8, W | N, 256}}}},
    {"outside memory", {{{MEMORY - 8, 8, W}}}, {{{MEMORY - 7, 8, W}}}},
    {"outside memory", {{{BUFFER, 8, W}}}, {{{UINT64_MAX - 3, 8, W}}}},
    {"outside memory", {{{BUFFER, 8, W}}}, {{{BUFFER, UINT32_MAX, W}}}},
    {"outside memory",
     {{{BUFFER, 8, N, 1}, {BUFFER, 8, W}}},
     {{{MEMORY, 8, N, 1}, {BUFFER, 8, W}}}},
    {"follows a writable",
     {{{BUFFER, 8, N, 1}, {BUFFER, 8, W}}},
     {{{BUFFER, 8, W | N, 1}, {BUFFER, 8, 0}}}},
    {"larger than 4 GiB", {{{0, MEMORY, N, 1}, {BUFFER, 8, W}}}, {{{0, MEMORY, N, 0}}}},
    /* Indirect tables: nested, ragged, empty, chained, too short, and outside memory. */
    {"indirect table",
     {{{INNER_TABLE, 16, I}}, {[2] = {BUFFER, 8, W}}},
     {{{TABLE, 16, I}}, {{INNER_TABLE, 16, I}, [2] = {BUFFER, 8, W}}}},
    {"indirect table", {{{TABLE, 32, I}}, {{BUFFER, 8, W}}}, {{{TABLE, 24, I}}, {{BUFFER, 8, W}}}},
    {"out of range", {{{TABLE, 16, I}}, {{BUFFER, 8, W}}}, {{{TABLE, 0, I}}, {{BUFFER, 8, W}}}},
    {"indirect table",
     {{{BUFFER, 4, W | N, 1}, {TABLE, 16, I}}, {{BUFFER, 4, W}}},
     {{{TABLE, 16, I | N, 1}, {BUFFER, 4, W}}, {{BUFFER, 4, W}}}},
    {"out of range",
     {{{TABLE, 32, I}}, {{BUFFER, 4, W | N, 1}, {BUFFER, 4, W}}},
     {{{TABLE, 16, I}}, {{BUFFER, 4, W | N, 1}, {BUFFER, 4, W}}}},
    {"indirect table",
     {{{TABLE, MEMORY - TABLE, I}}, {{BUFFER, 8, W}}},
     {{{TABLE, MEMORY - TABLE + 16, I}}, {{BUFFER, 8, W}}}},
};

TEST_EACH(a_hostile_chain_is_refused_where_its_sound_twin_is_served, chains)
{
    start(LINUX_FEATURES);
    offer(&chains[row].sound);
    assert_served(8);
    offer(&chains[row].hostile);
    assert_refused(chains[row].fault);
}

TEST(an_indirect_table_needs_its_feature)
{
    static const struct tables chain = {{{TABLE, 16, I}}, {{BUFFER, 8, W}}};

    start(LINUX_FEATURES);
    offer(&chain);
    assert_served(8);
    driver_start(&guest, PLAIN_FEATURES);
    offer(&chain);
    assert_refused("indirect table");
}

static void offer_indirect_bytes(uint64_t table, uint16_t count)
{
    for (uint16_t i = 0; i < count; i++) {
        struct vring_desc byte = {BUFFER + i, 1, i + 1 < count ? W | N : W, i + 1};

        memcpy(driver_at(&guest, table + i * sizeof byte), &byte, sizeof byte);
    }
    driver_add(&guest, 0, &(struct vring_desc){table, count * sizeof(struct vring_desc), I}, 1);
}

TEST(a_chain_has_at_most_as_many_buffers_as_the_largest_queue)
{
    start(LINUX_FEATURES);
    offer_indirect_bytes(TABLE, QUEUE_SIZE_MAX);
    assert_served(QUEUE_SIZE_MAX);
    offer_indirect_bytes(TABLE, QUEUE_SIZE_MAX + 1);
    assert_refused("too long");
}

TEST(an_indirect_table_need_not_be_aligned)
{
    start(LINUX_FEATURES);
    offer_indirect_bytes(TABLE + 1, 3);
    assert_served(3);
}

TEST(a_head_must_lie_in_the_table)
{
    start(LINUX_FEATURES);
    ring->desc[QUEUE_SIZE_MAX - 1] = WRITABLE(BUFFER, 8);
    driver_offer(&guest, 0, QUEUE_SIZE_MAX - 1);
    assert_served(8);
    driver_offer(&guest, 0, QUEUE_SIZE_MAX);
    assert_refused("out of range");
}

static const int runaways[] = {QUEUE_SIZE_MAX + 1, -1};

TEST_EACH(the_available_index_may_lead_by_one_ring_and_no_more, runaways)
{
    start(LINUX_FEATURES);
    ring->desc[0] = WRITABLE(BUFFER, 8);
    ring->avail->idx = QUEUE_SIZE_MAX;
    for (int i = 0; i < QUEUE_SIZE_MAX; i++)
        assert_served(8);
    ring->avail->idx += runaways[row];
    assert_refused("ran ahead");
}

TEST(a_broken_queue_serves_nothing_until_a_reset)
{
    start(PLAIN_FEATURES);
    driver_offer(&guest, 0, QUEUE_SIZE_MAX);
    assert_refused("out of range");

    ring->avail->ring[0] = 0;
    driver_set(&guest, VIRTIO_MMIO_STATUS,
               driver_get(&guest, VIRTIO_MMIO_STATUS) & ~VIRTIO_CONFIG_S_NEEDS_RESET);
    ck_assert(!request_is_served());
    driver_start(&guest, PLAIN_FEATURES);
    ck_assert(request_is_served());
}

TEST(a_guest_cannot_flood_the_log_with_faults)
{
    start(PLAIN_FEATURES);
    test_capture_log();
    for (int i = 0; i < 3; i++) {
        driver_start(&guest, PLAIN_FEATURES);
        driver_offer(&guest, 0, QUEUE_SIZE_MAX);
        assert_refused("out of range");
    }
    assert_contains(test_log(), "stopped the entropy device");
    ck_assert_str_eq(strchr(test_log(), '\n'), "\n");
}

TEST(indices_wrap_round)
{
    unsigned served = 0;

    start(LINUX_FEATURES);
    for (unsigned batch = 0; batch < 400; batch++) {
        for (unsigned i = 0; i < 199; i++)
            driver_add(&guest, 0, &READABLE(BUFFER, 1), 1);
        driver_kick(&guest, 0);
        while (driver_take(&guest, 0))
            served++;
    }
    ck_assert_uint_eq(served, 79600);
}

TEST(with_event_idx_the_guest_is_interrupted_only_at_the_index_it_named)
{
    start(LINUX_FEATURES);
    vring_used_event(ring) = 2;
    for (int i = 0; i < 5; i++) {
        ck_assert(request_is_served());
        ck_assert_uint_eq(driver_take_interrupt(&guest), i == 2 ? VIRTIO_MMIO_INT_VRING : 0);
    }
}

TEST(with_event_idx_a_batch_that_passes_the_index_interrupts)
{
    start(LINUX_FEATURES);
    vring_used_event(ring) = 1;
    ring->avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    for (int i = 0; i < 4; i++)
        driver_add(&guest, 0, &WRITABLE(BUFFER, 8), 1);
    driver_kick(&guest, 0);
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_VRING);
}

TEST(without_event_idx_the_flag_decides_about_interrupts)
{
    start(PLAIN_FEATURES);
    ring->avail->flags = VRING_AVAIL_F_NO_INTERRUPT;
    ck_assert(request_is_served());
    ck_assert_uint_eq(driver_take_interrupt(&guest), 0);
    ring->avail->flags = 0;
    ck_assert(request_is_served());
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_VRING);
}

TEST(the_used_ring_and_written_buffers_are_marked_dirty)
{
    const struct queue_layout *layout = &guest.queues[0].layout;
    struct bitmap *dirty = &guest.memory.dirty;

    start(LINUX_FEATURES);
    assert_ok(bitmap_open(dirty, MEMORY / PAGE_BYTES, &err));
    driver_start(&guest, LINUX_FEATURES);
    driver_add(&guest, 0, (struct vring_desc[]){READABLE(TABLE, 8), WRITABLE(BUFFER, 8)}, 2);
    assert_served(8);
    ck_assert(bitmap_test(dirty, BUFFER / PAGE_BYTES));
    ck_assert(bitmap_test(dirty, layout->used / PAGE_BYTES));
    ck_assert(!bitmap_test(dirty, TABLE / PAGE_BYTES));
    ck_assert(!bitmap_test(dirty, layout->available / PAGE_BYTES));
}
