#include "virtio/balloon.h"

#include <linux/virtio_balloon.h>
#include <sys/mman.h>

#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"

#define INFLATE_QUEUE 0
#define STATISTICS_QUEUE 2
#define REPORT_QUEUE 2 /* without statistics */
#define AT (2 * MIB)

static struct driver guest;
static uint64_t discarded[2];

static void note(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    (void)memory;
    discarded[0] = first * PAGE_BYTES;
    discarded[1] = end * PAGE_BYTES;
}

static uint8_t *start_with(struct balloon_options options)
{
    driver_open(&guest, 4 * MIB);
    guest.memory.on_discard = note;
    assert_ok(balloon_create(&guest.host, &options, &guest.device, &err));
    driver_start(&guest, guest.device->offered);
    return memset(driver_at(&guest, AT), 1, MIB);
}

static uint8_t *start(void)
{
    return start_with((struct balloon_options){.reporting = true});
}

static void send_on(unsigned queue, struct vring_desc part)
{
    driver_add(&guest, queue, &part, 1);
    driver_kick(&guest, queue);
    driver_await(&guest, queue);
}

TEST(only_the_whole_units_of_a_report_go_back)
{
    uint8_t *data = start();

    send_on(REPORT_QUEUE, WRITABLE(AT + 1, 3 * DISCARD_UNIT));
    ck_assert(discarded[0] == AT + DISCARD_UNIT && discarded[1] == AT + 3 * DISCARD_UNIT);
    ck_assert(data[DISCARD_UNIT - 1] == 1 && data[DISCARD_UNIT] == 0);
    ck_assert(data[3 * DISCARD_UNIT - 1] == 0 && data[3 * DISCARD_UNIT] == 1);
}

TEST(nothing_else_discards)
{
    uint8_t *data = start();

    send_on(INFLATE_QUEUE, WRITABLE(AT, MIB));
    send_on(REPORT_QUEUE, READABLE(AT, MIB));
    send_on(REPORT_QUEUE, WRITABLE(AT, DISCARD_UNIT - 1));
    ck_assert(discarded[1] == 0 && data[0] == 1);
}

TEST(a_restored_guest_gets_old_bytes_back_so_it_is_promised_none)
{
    uint8_t *data = start();

    MUST(mmap(data, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file_holding(data, MIB),
              0) == data);
    data[0] = 2;
    send_on(REPORT_QUEUE, WRITABLE(AT, MIB));
    ck_assert_uint_eq(data[0], 1);
    ck_assert(!(guest.device->offered & FEATURE(VIRTIO_BALLOON_F_PAGE_POISON)));
}

TEST(inflating_frees_the_listed_pages_and_no_others)
{
    uint8_t *data = start();
    uint32_t first = AT / PAGE_BYTES;
    uint32_t pages[] = {
        first + 2, first + 1, first + 5, first + 6, UINT32_MAX, 4 * MIB / PAGE_BYTES, first + 8};

    send_on(INFLATE_QUEUE, READABLE(driver_allocate(&guest, pages, sizeof pages), sizeof pages));
    for (size_t page = 0; page < 10; page++)
        ck_assert_int_eq(data[page * PAGE_BYTES], "1001100101"[page] - '0');
}

TEST(pages_listed_past_the_limit_are_kept)
{
    static uint32_t pages[64 * BALLOON_PAGES_MAX];
    uint8_t *data = start();

    for (uint32_t i = 0; i < ARRAY_LEN(pages); i++)
        pages[i] = AT / PAGE_BYTES + (i >= BALLOON_PAGES_MAX - 1) + (i >= BALLOON_PAGES_MAX);
    send_on(INFLATE_QUEUE, READABLE(driver_allocate(&guest, pages, sizeof pages), sizeof pages));
    ck_assert(data[0] == 0 && data[PAGE_BYTES] == 0 && data[2 * PAGE_BYTES] == 1);
}

TEST(a_list_of_statistics_is_not_read_to_any_length)
{
    static struct virtio_balloon_stat list[20000] = {{VIRTIO_BALLOON_S_SWAP_IN, 1}};

    for (size_t i = 1; i < ARRAY_LEN(list); i++)
        list[i].tag = i < ARRAY_LEN(list) - 1 ? BALLOON_STATISTICS_MAX : VIRTIO_BALLOON_S_MEMFREE;
    start_with((struct balloon_options){{.polling_seconds = 3600}});
    send_on(STATISTICS_QUEUE, READABLE(driver_allocate(&guest, list, sizeof list), sizeof list));
    ck_assert_uint_eq(balloon_report(guest.device)->known, 1 << VIRTIO_BALLOON_S_SWAP_IN);
}

TEST(a_new_goal_is_announced_and_the_guests_answer_is_kept)
{
    start();
    balloon_set_goals(guest.device, (struct balloon_goals){.pages = 7});
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_CONFIG);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), 7);
    driver_set(&guest, VIRTIO_MMIO_CONFIG, 1);
    driver_set(&guest, VIRTIO_MMIO_CONFIG + 4, 6);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), 7);
    ck_assert_uint_eq(balloon_report(guest.device)->pages, 6);
}

static void offer_statistics(uint64_t free_memory)
{
    struct virtio_balloon_stat list[] = {{VIRTIO_BALLOON_S_MEMFREE, free_memory}, {999, 1}};

    driver_add(&guest, STATISTICS_QUEUE,
               &READABLE(driver_allocate(&guest, list, sizeof list), sizeof list), 1);
    driver_kick(&guest, STATISTICS_QUEUE);
    ck_assert_uint_eq(balloon_report(guest.device)->known, 1 << VIRTIO_BALLOON_S_MEMFREE);
    ck_assert_uint_eq(balloon_report(guest.device)->statistics[VIRTIO_BALLOON_S_MEMFREE],
                      free_memory);
}

TEST(statistics_wait_for_the_next_poll_and_all_four_queues_survive_a_snapshot)
{
    struct balloon_options options = {{.polling_seconds = 3600}, .reporting = true};

    start_with(options);
    send_on(REPORT_QUEUE + 1, WRITABLE(AT, DISCARD_UNIT));
    offer_statistics(1);
    ck_assert_ptr_nonnull(driver_take(&guest, STATISTICS_QUEUE));
    offer_statistics(2);
    ck_assert_ptr_null(driver_take(&guest, STATISTICS_QUEUE));

    struct state_reader saved = driver_save(&guest);
    assert_ok(balloon_create(&guest.host, &options, &guest.device, &err));
    assert_ok(driver_restore(&guest, &saved, &err));
    ck_assert_ptr_nonnull(driver_await(&guest, STATISTICS_QUEUE));
    offer_statistics(3);
    send_on(REPORT_QUEUE + 1, WRITABLE(AT + DISCARD_UNIT, DISCARD_UNIT));
    ck_assert_uint_eq(discarded[0], AT + DISCARD_UNIT);
}
