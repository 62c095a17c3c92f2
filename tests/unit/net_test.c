/* A socket pair that keeps packets apart stands in for the tap. */
#include "virtio/net.h"

#include <linux/virtio_net.h>
#include <sys/socket.h>

#include "base/socket.h"
#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"

#define HEADER "header-12-b."
#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)
#define ROOM 64

enum {
    RECEIVE,
    TRANSMIT
};

static struct driver guest;
static int wire;

static void plug(void)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends) == 0);
    wire = ends[1];
    assert_ok(net_create(&guest.host, &(struct net_options){ends[0], (const uint8_t *)"\2mac56"},
                         &guest.device, &err));
}

static void start(void)
{
    driver_open(&guest, MIB);
    plug();
    driver_start(&guest, LINUX_FEATURES);
}

static void offer(unsigned queue, const struct vring_desc *parts, size_t count)
{
    driver_add(&guest, queue, parts, count);
    driver_kick(&guest, queue);
}

static uint64_t offer_room(void)
{
    uint64_t at = driver_allocate(&guest, NULL, ROOM);

    offer(RECEIVE, (struct vring_desc[]){WRITABLE(at, 11), WRITABLE(at + 11, ROOM - 11)}, 2);
    return at;
}

static void assert_received(uint64_t at, const char *payload)
{
    const struct vring_used_elem *used = driver_take(&guest, RECEIVE);

    MUST(used);
    ck_assert_uint_eq(used->len, HEADER_SIZE + strlen(payload));
    ck_assert_mem_eq(driver_at(&guest, at + 1), "eader-12-\1\0", HEADER_SIZE - 1);
    ck_assert_str_eq(driver_at(&guest, at + HEADER_SIZE), payload);
}

static void assert_transmits(void)
{
    uint64_t at = driver_allocate(&guest, "frame" HEADER, 5 + HEADER_SIZE);

    offer(TRANSMIT, (struct vring_desc[]){READABLE(at + 5, HEADER_SIZE), READABLE(at, 5)}, 2);
    ck_assert_ptr_nonnull(driver_take(&guest, TRANSMIT));
    ck_assert_str_eq(receive_text(wire), HEADER "frame");
}

TEST(frames_pass_both_ways_with_their_headers)
{
    start();
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), 0x63616d02);
    assert_transmits();

    uint64_t at = offer_room();
    ck_assert_ptr_null(driver_take(&guest, RECEIVE));
    send_text(wire, HEADER "in");
    loop_settle(&guest.loop);
    assert_received(at, "in");
}

TEST(only_a_driver_that_takes_checksum_offload_sees_a_headers_flags)
{
    for (uint64_t takes = 0; takes <= 1; takes++) {
        driver_open(&guest, MIB);
        plug();
        driver_start(&guest, LINUX_FEATURES | takes << VIRTIO_NET_F_GUEST_CSUM);
        send_text(wire, HEADER "in");
        loop_settle(&guest.loop);

        uint64_t at = offer_room();
        assert_received(at, "in");
        ck_assert_int_eq(*(char *)driver_at(&guest, at), takes ? 'h' : 0);
        driver_close(&guest);
    }
}

TEST(frames_wait_in_order_while_the_ring_has_no_room)
{
    start();
    send_text(wire, HEADER "one");
    send_text(wire, HEADER "two");
    loop_settle(&guest.loop);
    assert_transmits();
    assert_received(offer_room(), "one");
    assert_received(offer_room(), "two");
    offer_room();
    ck_assert_ptr_null(driver_take(&guest, RECEIVE));
}

TEST(a_chain_with_no_room_for_a_frame_comes_back_empty_and_costs_none)
{
    start();

    uint64_t at = driver_allocate(&guest, NULL, ROOM);
    send_text(wire, HEADER "kept");
    offer(RECEIVE, &READABLE(at, ROOM), 1);
    offer(RECEIVE, &WRITABLE(at, HEADER_SIZE), 1);
    for (int i = 0; i < 2; i++)
        ck_assert_uint_eq(driver_await(&guest, RECEIVE)->len, 0);
    assert_received(offer_room(), "kept");
}

TEST(a_frame_above_the_limit_is_dropped)
{
    start();

    uint64_t at = driver_allocate(&guest, NULL, NET_FRAME_MAX + 1);
    offer(TRANSMIT, &READABLE(at, NET_FRAME_MAX + 1), 1);
    offer(TRANSMIT, &READABLE(at, NET_FRAME_MAX), 1);
    ck_assert_int_eq(recv(wire, NULL, 0, MSG_TRUNC), NET_FRAME_MAX);
    ck_assert_int_eq(recv(wire, NULL, 0, MSG_TRUNC), -1);
}

TEST(a_frame_outside_memory_stops_the_device)
{
    start();
    assert_transmits();
    offer(TRANSMIT, &READABLE(MIB - 8, ROOM), 1);
    ck_assert(driver_needs_reset(&guest));
    ck_assert_int_eq(recv(wire, NULL, 0, MSG_TRUNC), -1);
}

TEST(a_restored_device_fills_the_room_that_was_offered_before)
{
    start();
    assert_transmits();

    uint64_t at = offer_room();
    struct state_reader saved = driver_save(&guest);
    plug();
    send_text(wire, HEADER "after");
    assert_ok(driver_restore(&guest, &saved, &err));
    loop_settle(&guest.loop);
    assert_received(at, "after");
    assert_transmits();
}

/* Starts a device that has no tap yet, and returns the socket on which it will ask for one. */
static int start_without_tap(void)
{
    int theirs, ours = socket_pair(SOCK_SEQPACKET | SOCK_NONBLOCK, &theirs, &err);

    driver_open(&guest, MIB);
    assert_ok(net_create(&guest.host, &(struct net_options){theirs, .on_demand = true},
                         &guest.device, &err));
    driver_start(&guest, LINUX_FEATURES);
    return ours;
}

static void send_tap(int socket)
{
    int tap;

    wire = socket_pair(SOCK_DGRAM | SOCK_NONBLOCK, &tap, &err);
    MUST(socket_send(socket, "", 1, &(struct fd_list){{tap}, 1}) == 1);
    loop_settle(&guest.loop);
}

static void offer_frame(const char *frame)
{
    offer(TRANSMIT, &READABLE(driver_allocate(&guest, frame, strlen(frame)), strlen(frame)), 1);
}

static int count_requests(int socket)
{
    int count = 0;

    while (recv(socket, &(char){0}, 1, 0) > 0)
        count++;
    return count;
}

TEST(the_first_frame_asks_for_the_tap_once_and_frames_wait_for_it)
{
    int socket = start_without_tap();
    uint64_t at = offer_room();

    ck_assert_int_eq(count_requests(socket), 0);
    offer_frame(HEADER "one");
    offer_frame(HEADER "two");
    ck_assert_int_eq(count_requests(socket), 1);
    ck_assert_ptr_null(driver_take(&guest, TRANSMIT));

    send_tap(socket);
    ck_assert_str_eq(receive_text(wire), HEADER "one");
    ck_assert_str_eq(receive_text(wire), HEADER "two");
    send_text(wire, HEADER "in");
    loop_settle(&guest.loop);
    assert_received(at, "in");
}

TEST(after_a_refusal_frames_are_dropped_until_a_tap_comes_unasked)
{
    int socket = start_without_tap();

    offer_room();
    offer_frame(HEADER "lost");
    send_text(socket, "n");
    loop_settle(&guest.loop);
    ck_assert_ptr_nonnull(driver_take(&guest, TRANSMIT));
    ck_assert_ptr_null(driver_take(&guest, RECEIVE));
    ck_assert_int_eq(count_requests(socket), 1);

    send_tap(socket);
    assert_transmits();
}
