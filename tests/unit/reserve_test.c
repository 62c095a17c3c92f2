/* Who may write below the reserve, on a file system that is only numbers. */
#include "virtio/reserve.h"

#include "base/clock.h"
#include "tests/unit/test.h"

#define RESERVE (100 * MIB)

struct writer {
    struct reserve reserve;
    uint64_t top_bytes;
};

static struct writer heavy = {{RESERVE}}, light = {{RESERVE}};
static uint64_t free_bytes;
static int64_t now = NS_PER_SECOND;

static bool admits(struct writer *writer, uint64_t size, uint64_t in_flight)
{
    return reserve_decide(&writer->reserve,
                          (struct space_measurement){free_bytes, writer->top_bytes, now}, size,
                          in_flight);
}

static bool append(struct writer *writer, uint64_t size)
{
    if (!admits(writer, size, 0))
        return false;
    writer->top_bytes += size;
    free_bytes -= size;
    return true;
}

static void write_until_stopped(void)
{
    while (append(&heavy, MIB))
        now += NS_PER_MS;
}

TEST(a_heavy_writer_is_stopped_with_most_of_the_reserve_left_and_a_light_one_goes_on)
{
    free_bytes = GIB;
    write_until_stopped();
    ck_assert(free_bytes < RESERVE && free_bytes > RESERVE * 3 / 4);
    for (int second = 0; second < 3000; second++, now += NS_PER_SECOND)
        ck_assert(append(&light, 20 * KIB) && !append(&heavy, PAGE_BYTES));

    free_bytes = RESERVE + 2 * MIB;
    ck_assert(append(&heavy, MIB));
}

TEST(overwriting_costs_nothing)
{
    free_bytes = RESERVE / 2;
    for (int i = 0; i < 1000; i++)
        ck_assert(admits(&heavy, MIB, 0));
}

TEST(writes_in_flight_count_as_done)
{
    free_bytes = RESERVE + 30 * MIB;
    ck_assert(admits(&heavy, MIB, 20 * MIB));
    ck_assert(!admits(&heavy, MIB, 40 * MIB));
    ck_assert(admits(&heavy, MIB, 0));
}

TEST(a_light_writer_that_met_a_full_disk_goes_on_before_the_whole_reserve_is_free)
{
    free_bytes = 32 * KIB;
    ck_assert(!append(&light, 20 * KIB));
    free_bytes = RESERVE / 10;
    ck_assert(append(&light, 20 * KIB));
}
