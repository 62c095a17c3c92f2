#include "virtio/limiter.h"

#include "base/clock.h"
#include "tests/unit/test.h"

#define START (1000 * NS_PER_SECOND)

static struct limiter of_bytes(uint64_t size, uint64_t refill_ms, uint64_t burst)
{
    return limiter_make(&(struct limiter_options){{[BUCKET_BYTES] = {size, refill_ms, burst}}});
}

/* How many requests a greedy user starts from `now` up to `end`. */
static uint64_t admitted(struct limiter *limiter, uint64_t bytes, int64_t now, int64_t end)
{
    uint64_t count = 0;

    for (; (now = MAX(now, limiter_ready_at(limiter))) <= end; count++)
        limiter_charge(limiter, bytes, now);
    return count;
}

TEST(a_full_bucket_goes_at_once_and_then_at_its_rate)
{
    struct limiter limiter = of_bytes(1000, 100, 0);

    ck_assert_uint_eq(admitted(&limiter, 1, START, START), 1000);
    ck_assert_uint_eq(admitted(&limiter, 1, START, START + NS_PER_SECOND), 10000);
}

TEST(a_long_rest_fills_it_only_to_its_size_and_brings_no_burst_back)
{
    struct limiter limiter = of_bytes(10, 100, 5);

    ck_assert_uint_eq(admitted(&limiter, 1, START, START), 15);
    ck_assert_uint_eq(admitted(&limiter, 1, 2 * START, 2 * START), 10);
}

TEST(a_request_larger_than_the_bucket_passes_and_is_paid_for_afterwards)
{
    struct limiter limiter = of_bytes(100, 1000, 0);

    ck_assert_uint_eq(admitted(&limiter, 1000, START, START + 9 * NS_PER_SECOND), 1);
    ck_assert_uint_eq(admitted(&limiter, 1000, START, START + 10 * NS_PER_SECOND), 1);
}

TEST(the_tighter_bucket_decides)
{
    struct limiter_options options = {{{1000, 100}, {5, 100}}};
    struct limiter small = limiter_make(&options), large = small;

    ck_assert_uint_eq(admitted(&small, 1, START, START), 5);
    ck_assert_uint_eq(admitted(&large, 500, START, START), 2);
}

TEST(no_size_or_no_refill_time_limits_nothing)
{
    struct limiter limiter = limiter_make(&(struct limiter_options){{{0, 100}, {100, 0}}});

    limiter_charge(&limiter, GIB, START);
    ck_assert(!limiter_limits(&limiter) && limiter_ready_at(&limiter) == 0);
}

TEST(the_largest_values_neither_overflow_nor_let_more_through)
{
    struct limiter slow = of_bytes(1, INT64_MAX, 0), fast = of_bytes(INT64_MAX, 1, 0);

    for (int i = 0; i < 20; i++) {
        limiter_charge(&slow, UINT32_MAX, START);
        limiter_charge(&fast, UINT32_MAX, START);
        ck_assert(limiter_ready_at(&slow) > 1000 * START && limiter_ready_at(&fast) <= START);
    }
}

TEST(a_restored_limiter_has_what_the_saved_one_had_left)
{
    struct limiter before = of_bytes(10, 1000, 5), after = before;

    limiter_charge(&before, 8, START);

    struct saved_limiter saved = limiter_save(&before, START);
    limiter_restore(&after, &saved, 3 * START);
    ck_assert_uint_eq(admitted(&after, 1, 3 * START, 3 * START), 7);
}
