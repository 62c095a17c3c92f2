#include "base/bitmap.h"

#include "tests/unit/test.h"

#define BITS 256

static const uint64_t edges[] = {0, 1, 63, 64, 65, 127, 128, 192, 255, BITS};

TEST_EACH(ranges_and_runs_agree_at_every_edge_of_a_word, edges)
{
    uint64_t first = edges[row];

    for (size_t i = (size_t)row; i < ARRAY_LEN(edges); i++) {
        AUTO(bitmap_close) struct bitmap bitmap = {0};
        uint64_t end = edges[i];

        assert_ok(bitmap_open(&bitmap, BITS, &err));
        bitmap_set(&bitmap, first, end);
        for (uint64_t bit = 0; bit < BITS; bit++) {
            uint64_t run_end = first == end || bit >= end ? BITS : bit < first ? first : end;

            ck_assert_int_eq(bitmap_test(&bitmap, bit), bit >= first && bit < end);
            ck_assert_uint_eq(bitmap_run_end(&bitmap, bit, BITS), run_end);
        }
    }
}

TEST(a_run_stops_at_the_given_end)
{
    AUTO(bitmap_close) struct bitmap bitmap = {0};

    assert_ok(bitmap_open(&bitmap, BITS, &err));
    bitmap_set(&bitmap, 10, 20);
    ck_assert_uint_eq(bitmap_run_end(&bitmap, 0, 5), 5);
    ck_assert_uint_eq(bitmap_run_end(&bitmap, 10, 15), 15);
    ck_assert_uint_eq(bitmap_run_end(&bitmap, 20, 100), 100);
}
