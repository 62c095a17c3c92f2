#include "virtio/rng.h"

#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"

static const uint8_t zeros[32];
static struct driver guest;

static uint64_t start_with_buffer(size_t size)
{
    driver_open(&guest, MIB);
    assert_ok(rng_create(&guest.host, &guest.device, &err));
    driver_start(&guest, LINUX_FEATURES);
    return driver_allocate(&guest, NULL, size);
}

static uint32_t ask(const struct vring_desc *parts, size_t count)
{
    driver_add(&guest, 0, parts, count);
    driver_kick(&guest, 0);
    return driver_await(&guest, 0)->len;
}

static bool is_filled(uint64_t address)
{
    return memcmp(driver_at(&guest, address), zeros, sizeof zeros) != 0;
}

TEST(each_writable_buffer_gets_its_own_bytes_and_a_readable_one_none)
{
    uint64_t at = start_with_buffer(128);
    struct vring_desc parts[] = {READABLE(at, 32), WRITABLE(at + 32, 32), WRITABLE(at + 96, 32)};

    ck_assert_uint_eq(ask(parts, ARRAY_LEN(parts)), 64);
    ck_assert(!is_filled(at) && is_filled(at + 32) && !is_filled(at + 64) && is_filled(at + 96));
    ck_assert_mem_ne(driver_at(&guest, at + 32), driver_at(&guest, at + 96), 32);
}

TEST(a_large_request_is_filled_only_to_the_limit)
{
    uint64_t at = start_with_buffer(2 * RNG_REQUEST_MAX);

    ck_assert_uint_eq(ask(&WRITABLE(at, 2 * RNG_REQUEST_MAX), 1), RNG_REQUEST_MAX);
    ck_assert(is_filled(at + RNG_REQUEST_MAX - sizeof zeros));
    ck_assert(!is_filled(at + RNG_REQUEST_MAX));
}

TEST(a_request_with_no_room_comes_back_empty)
{
    ck_assert_uint_eq(ask(&READABLE(start_with_buffer(8), 8), 1), 0);
}

static void offer(uint64_t at)
{
    driver_add(&guest, 0, &WRITABLE(at, 32), 1);
    driver_kick(&guest, 0);
}

TEST(a_held_request_goes_on_by_itself_once_there_are_tokens)
{
    uint64_t at = start_with_buffer(32);

    device_set_bucket(guest.device, 0, BUCKET_OPERATIONS, &(struct bucket_options){1, 50});
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(ask(&WRITABLE(at, 32), 1), 32);
}

TEST(a_held_request_stays_held_after_a_snapshot_until_the_limit_is_lifted)
{
    struct limiter_options one_a_day = {{[BUCKET_BYTES] = {1, 86400000}}};
    uint64_t at = start_with_buffer(32);

    guest.device->limiters[0] = limiter_make(&one_a_day);
    offer(at);
    offer(at);
    ck_assert(driver_take(&guest, 0) && !driver_take(&guest, 0));

    struct state_reader saved = driver_save(&guest);
    assert_ok(rng_create(&guest.host, &guest.device, &err));
    guest.device->limiters[0] = limiter_make(&one_a_day);
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert_ptr_null(driver_take(&guest, 0));
    device_set_bucket(guest.device, 0, BUCKET_BYTES, &(struct bucket_options){0});
    ck_assert_uint_eq(driver_await(&guest, 0)->len, 32);
}
