#include "virtio/balloon.h"

#include <linux/virtio_balloon.h>
#include <sys/mman.h>

#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"

#define INFLATE_QUEUE 0
#define REPORT_QUEUE 2
#define AT (2 * MIB)

static struct driver guest;
static uint64_t discarded[2];

static void note(struct guest_memory *memory, uint64_t first, uint64_t end)
{
    (void)memory;
    discarded[0] = first * PAGE_BYTES;
    discarded[1] = end * PAGE_BYTES;
}

static uint8_t *start(void)
{
    driver_open(&guest, 4 * MIB);
    guest.memory.on_discard = note;
    assert_ok(balloon_create(&guest.host, &(struct balloon_options){.reporting = true},
                             &guest.device, &err));
    driver_start(&guest, guest.device->offered);
    return memset(driver_at(&guest, AT), 1, MIB);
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
