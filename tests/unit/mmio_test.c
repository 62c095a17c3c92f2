/* A device's life through its registers: negotiation, activation, reset, save and restore. */
#include <linux/virtio_ids.h>

#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"
#include "virtio/rng.h"

#define MEMORY MIB
#define BUFFER (MEMORY / 2)

static struct driver guest;

static void plug(void)
{
    assert_ok(rng_create(&guest.host, &guest.device, &err));
}

static void start(void)
{
    driver_open(&guest, MEMORY);
    plug();
    driver_start(&guest, LINUX_FEATURES);
}

static bool request_is_served(void)
{
    driver_add(&guest, 0, &WRITABLE(BUFFER, 8), 1);
    driver_kick(&guest, 0);
    return driver_take(&guest, 0) != NULL;
}

TEST(the_device_says_what_it_is)
{
    start();
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_MAGIC_VALUE), 0x74726976);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_VERSION), 2);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_DEVICE_ID), VIRTIO_ID_RNG);
    for (uint32_t page = 0; page < 4; page++) {
        driver_set(&guest, VIRTIO_MMIO_DEVICE_FEATURES_SEL, page);
        ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_DEVICE_FEATURES),
                          page < 2 ? (uint32_t)(LINUX_FEATURES >> 32 * page) : 0);
    }
}

TEST(a_queue_that_the_device_lacks_cannot_be_set_up)
{
    start();
    driver_set(&guest, VIRTIO_MMIO_STATUS, 0);
    for (uint32_t queue = 0; queue <= DEVICE_QUEUES_MAX; queue++) {
        driver_set(&guest, VIRTIO_MMIO_QUEUE_SEL, queue);
        driver_set(&guest, VIRTIO_MMIO_QUEUE_READY, 1);
        ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_QUEUE_READY), queue == 0);
        ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_QUEUE_NUM_MAX),
                          queue == 0 ? QUEUE_SIZE_MAX : 0);
    }
}

static const size_t wrong_widths[] = {1, 2, 8};

TEST_EACH(an_access_of_the_wrong_width_reads_zeros_and_changes_nothing, wrong_widths)
{
    uint64_t value = 0;

    start();
    mmio_read(guest.device, VIRTIO_MMIO_MAGIC_VALUE, &value, wrong_widths[row]);
    ck_assert_uint_eq(value, 0);
    mmio_write(guest.device, VIRTIO_MMIO_STATUS, &value, wrong_widths[row]);
    ck_assert(request_is_served());
}

static const uint64_t bad_features[] = {
    LINUX_FEATURES & ~FEATURE(VIRTIO_F_VERSION_1),
    LINUX_FEATURES | FEATURE(VIRTIO_F_RING_PACKED),
};

TEST_EACH(legacy_or_unoffered_features_are_not_agreed, bad_features)
{
    start();
    ck_assert(driver_get(&guest, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_FEATURES_OK);
    driver_start(&guest, bad_features[row]);
    ck_assert(!(driver_get(&guest, VIRTIO_MMIO_STATUS) & VIRTIO_CONFIG_S_FEATURES_OK));
    ck_assert(driver_needs_reset(&guest));
    ck_assert(!request_is_served());
}

/* With 4 entries the rings take 64, 14 and 38 bytes. */
static const struct {
    struct queue_layout sound, hostile;
} layouts[] = {
    {{0, 4096, 8192, 1, 1}, {0, 4096, 8192, 0, 1}},
    {{0, 4096, 8192, 4, 1}, {0, 4096, 8192, 3, 1}},
    {{0, 4096, 8192, 256, 1}, {0, 8192, 16384, 512, 1}},
    {{0, 4096, 8192, 4, 1}, {0, 4096, 8192, 0x10004, 1}},
    {{16, 4096, 8192, 4, 1}, {8, 4096, 8192, 4, 1}},
    {{0, 4098, 8192, 4, 1}, {0, 4097, 8192, 4, 1}},
    {{0, 4096, 8196, 4, 1}, {0, 4096, 8194, 4, 1}},
    {{MEMORY - 64, 4096, 8192, 4, 1}, {MEMORY - 48, 4096, 8192, 4, 1}},
    {{0, MEMORY - 14, 8192, 4, 1}, {0, MEMORY - 12, 8192, 4, 1}},
    {{0, 4096, MEMORY - 40, 4, 1}, {0, 4096, MEMORY - 36, 4, 1}},
    {{0, 4096, 8192, 4, 1}, {UINT64_MAX - 15, 4096, 8192, 4, 1}},
    {{0, 4096, 8192, 4, 1}, {0, 4096, 4 * GIB + 8192, 4, 1}},
};

TEST_EACH(a_bad_layout_is_refused_at_activation, layouts)
{
    start();
    guest.queues[0].layout = layouts[row].sound;
    driver_start(&guest, LINUX_FEATURES);
    ck_assert(!driver_needs_reset(&guest));
    guest.queues[0].layout = layouts[row].hostile;
    driver_start(&guest, LINUX_FEATURES);
    ck_assert(driver_needs_reset(&guest));
}

static int restore_with_layout(struct queue_layout layout)
{
    guest.device->registers.queues[0] = layout;

    struct state_reader saved = driver_save(&guest);
    plug();
    return driver_restore(&guest, &saved, &err);
}

TEST_EACH(a_bad_layout_is_refused_on_restore, layouts)
{
    start();
    assert_ok(restore_with_layout(layouts[row].sound));
    assert_fails(restore_with_layout(layouts[row].hostile), EBADMSG, "entropy device is corrupt");
}

TEST(geometry_is_frozen_from_activation_on_even_across_a_restore)
{
    start();
    driver_set(&guest, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_ACKNOWLEDGE);
    driver_set(&guest, VIRTIO_MMIO_QUEUE_NUM, 3);
    driver_set(&guest, VIRTIO_MMIO_QUEUE_USED_HIGH, 1);
    driver_set(&guest, VIRTIO_MMIO_QUEUE_READY, 0);
    driver_set(&guest, VIRTIO_MMIO_DRIVER_FEATURES, UINT32_MAX);
    driver_set(&guest, VIRTIO_MMIO_STATUS, VIRTIO_CONFIG_S_DRIVER_OK);
    ck_assert(request_is_served());

    struct state_reader saved = driver_save(&guest);
    plug();
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert(request_is_served());
}

TEST(a_restored_device_serves_what_waited_and_repeats_nothing)
{
    start();
    ck_assert(request_is_served());

    uint16_t waiting = driver_add(&guest, 0, &WRITABLE(BUFFER, 8), 1);
    struct state_reader saved = driver_save(&guest);
    plug();
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert_uint_eq(guest.queues[0].ring.used->idx, 2);
    ck_assert_uint_eq(driver_await(&guest, 0)->id, waiting);
}

TEST_ROWS(an_interrupt_is_raised_again_on_restore_unless_it_was_acknowledged, 2)
{
    bool acknowledged = row;

    start();
    ck_assert(request_is_served());
    if (acknowledged)
        driver_take_interrupt(&guest);

    struct state_reader saved = driver_save(&guest);
    plug();
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert_uint_eq(driver_take_interrupt(&guest), acknowledged ? 0 : VIRTIO_MMIO_INT_VRING);
}

TEST(the_state_of_another_kind_of_device_is_refused)
{
    start();

    struct device_ops other = *guest.device->ops;
    other.id = VIRTIO_ID_BLOCK;
    guest.device->ops = &other;

    struct state_reader saved = driver_save(&guest);
    plug();
    assert_fails(driver_restore(&guest, &saved, &err), EBADMSG, "another kind");
}

TEST(after_a_reset_the_old_rings_are_left_alone)
{
    start();
    ck_assert(request_is_served());
    driver_set(&guest, VIRTIO_MMIO_STATUS, 0);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_INTERRUPT_STATUS), 0);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_QUEUE_READY), 0);
    ck_assert(!request_is_served());
}
