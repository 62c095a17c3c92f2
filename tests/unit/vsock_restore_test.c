#include "tests/unit/fakes/vsock_guest.h"
#include "tests/unit/test.h"

static struct driver guest;

static void save_and_restore(void)
{
    struct state_reader saved = driver_save(&guest);

    guest_plug(&guest, "vsock");
    assert_ok(driver_restore(&guest, &saved, &err));
}

/* Returns the head of the event's buffer. */
static uint16_t take_reset(void)
{
    const struct vring_used_elem *used = driver_take(&guest, EVENT_QUEUE);

    ck_assert_ptr_nonnull(used);
    ck_assert_uint_eq(used->len, sizeof(struct virtio_vsock_event));
    return (uint16_t)used->id;
}

static void give_back(uint16_t head)
{
    driver_offer(&guest, EVENT_QUEUE, head);
    driver_kick(&guest, EVENT_QUEUE);
}

static uint16_t next_operation(void)
{
    return guest_receive(&guest).header.op;
}

TEST(saving_leaves_the_parents_streams_open)
{
    AUTO(state_writer_free) struct state_writer writer = {0};

    guest_open(&guest);

    struct link link = link_open(&guest);
    device_quiesce(guest.device);
    device_save(guest.device, &writer);
    guest_send(&guest, link.header, VIRTIO_VSOCK_OP_RW, "alive", 5);
    ck_assert_str_eq(receive_text(link.host), "alive");
    ck_assert_ptr_null(driver_take(&guest, EVENT_QUEUE));
}

TEST(a_restored_guest_is_interrupted_with_one_transport_reset)
{
    guest_open(&guest);

    struct virtio_vsock_event *event =
        driver_at(&guest, guest.queues[EVENT_QUEUE].ring.desc[0].addr);
    event->id = UINT32_MAX;
    save_and_restore();
    ck_assert_uint_eq(driver_take_interrupt(&guest), VIRTIO_MMIO_INT_VRING);
    ck_assert_uint_eq(event->id, VIRTIO_VSOCK_EVENT_TRANSPORT_RESET);
    give_back(take_reset());
    ck_assert_ptr_null(driver_take(&guest, EVENT_QUEUE));
}

TEST(new_connections_wait_until_the_guest_has_taken_the_reset)
{
    guest_open(&guest);
    for (int generation = 0; generation < 10; generation++) {
        save_and_restore();
        host_dial("CONNECT 52\n");

        uint16_t reset = take_reset();
        ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
        give_back(reset);
        ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
    }
}

TEST(a_guest_saved_before_it_took_a_reset_must_take_both)
{
    guest_open(&guest);
    save_and_restore();
    save_and_restore();
    host_dial("CONNECT 52\n");
    give_back(take_reset());
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
    give_back(take_reset());
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
}

TEST(a_guest_saved_before_its_driver_started_needs_no_reset)
{
    driver_open(&guest, MIB);
    guest_plug(&guest, "vsock");
    save_and_restore();
    guest_start(&guest);
    host_dial("CONNECT 52\n");
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
    ck_assert_ptr_null(driver_take(&guest, EVENT_QUEUE));
}

TEST(a_driver_that_starts_afresh_owes_no_answer_to_the_reset)
{
    guest_open(&guest);
    save_and_restore();
    guest_start(&guest);
    host_dial("CONNECT 52\n");
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
}

TEST(a_stream_from_before_the_save_is_gone_and_its_port_is_not_used_again)
{
    guest_open(&guest);

    struct link old = link_open(&guest);
    save_and_restore();
    give_back(take_reset());
    ck_assert_uint_eq(link_open(&guest).header.dst_port, old.header.dst_port + 1);
    guest_send(&guest, old.header, VIRTIO_VSOCK_OP_RW, "stale", 5);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_RST);
}
