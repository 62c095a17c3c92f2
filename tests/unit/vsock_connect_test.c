/* How vsock connections begin, and how they are refused. */
#include <fcntl.h>

#include "base/socket.h"
#include "base/text.h"
#include "tests/unit/fakes/vsock_guest.h"
#include "tests/unit/test.h"

static struct driver guest;

static uint16_t next_operation(void)
{
    return guest_receive(&guest).header.op;
}

static struct virtio_vsock_hdr answer_to(struct virtio_vsock_hdr packet)
{
    return guest_header(packet.dst_port, packet.src_port);
}

static int listen_on_port_80(void)
{
    int listener = socket_listen(AT_FDCWD, "vsock_80", SOCK_STREAM | SOCK_NONBLOCK, &err);

    assert_ok(listener);
    return listener;
}

TEST(the_guest_reads_its_cid)
{
    guest_open(&guest);
    ck_assert_uint_eq(driver_get(&guest, VIRTIO_MMIO_CONFIG), GUEST_CID);
}

TEST(a_host_program_hears_ok_once_the_guest_accepts)
{
    char ok[32];

    guest_open(&guest);

    int host = host_dial("CONNECT 52\n");
    struct virtio_vsock_hdr request = guest_receive(&guest).header;
    ck_assert_uint_eq(request.op, VIRTIO_VSOCK_OP_REQUEST);
    ck_assert_uint_eq(request.dst_port, 52);
    ck_assert_str_eq(receive_text(host), "");

    guest_send(&guest, answer_to(request), VIRTIO_VSOCK_OP_RESPONSE, NULL, 0);
    text_format(ok, sizeof ok, "OK %u\n", request.src_port);
    ck_assert_str_eq(receive_text(host), ok);
}

TEST(a_host_program_is_hung_up_on_if_the_guest_refuses)
{
    guest_open(&guest);

    int host = host_dial("CONNECT 52\n");
    guest_send(&guest, answer_to(guest_receive(&guest).header), VIRTIO_VSOCK_OP_RST, NULL, 0);
    ck_assert(at_end(host));
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
}

TEST(data_behind_the_greeting_waits_for_the_guest_to_accept)
{
    guest_open(&guest);
    host_dial("CONNECT 52\nearly\n");

    struct virtio_vsock_hdr request = guest_receive(&guest).header;
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
    guest_send(&guest, answer_to(request), VIRTIO_VSOCK_OP_RESPONSE, NULL, 0);

    struct packet packet = guest_receive(&guest);
    ck_assert_str_eq(packet.data, "early\n");
}

TEST(a_greeting_may_come_byte_by_byte)
{
    guest_open(&guest);

    int host = host_dial("");
    for (const char *next = "connect 4294967295\r\n"; *next; next++) {
        ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
        send_text(host, (char[]){*next, '\0'});
    }
    ck_assert_uint_eq(guest_receive(&guest).header.dst_port, UINT32_MAX);
}

#define BYTES(text)            \
    {                          \
        text, sizeof(text) - 1 \
    }

static const struct iovec bad_greetings[] = {
    BYTES("\n"),
    BYTES("CONNECT\n"),
    BYTES("LISTEN 52\n"),
    BYTES("CONNECT -1\n"),
    BYTES("CONNECT 52 53\n"),
    BYTES("CONNECT 52\0 53\n"),
    BYTES("CONNECT 4294967296\n"),
    BYTES("CONNECT 000000000000000000000000"),
};

TEST_EACH(a_bad_greeting_never_reaches_the_guest, bad_greetings)
{
    guest_open(&guest);

    int host = host_dial("");
    MUST(writev(host, &bad_greetings[row], 1) > 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
    ck_assert(at_end(host));
}

TEST(a_host_program_that_comes_before_the_driver_waits_for_it)
{
    driver_open(&guest, MIB);
    guest_plug(&guest, "vsock");
    host_dial("CONNECT 52\n");
    loop_settle(&guest.loop);
    guest_start(&guest);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
}

TEST(a_host_program_that_gives_up_resets_its_request)
{
    guest_open(&guest);

    int host = host_dial("CONNECT 52\n");
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
    close(host);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_RST);
}

TEST(the_guest_reaches_the_socket_named_for_the_port)
{
    int listener = listen_on_port_80();

    guest_open(&guest);
    guest_send(&guest, guest_header(1000, 81), VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_RST);
    guest_send(&guest, guest_header(1000, 80), VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_RESPONSE);

    int host = accept(listener, NULL, NULL);
    guest_send(&guest, guest_header(1000, 80), VIRTIO_VSOCK_OP_RW, "ping", 4);
    ck_assert_str_eq(receive_text(host), "ping");
    send_text(host, "pong");

    struct packet packet = guest_receive(&guest);
    ck_assert_str_eq(packet.data, "pong");
    ck_assert_uint_eq(packet.header.dst_port, 1000);
}

TEST(a_packet_with_a_false_address_or_length_is_dropped)
{
    guest_open(&guest);

    struct link link = link_open(&guest);
    struct virtio_vsock_hdr forged[] = {link.header, link.header, link.header};
    forged[0].src_cid++;
    forged[1].dst_cid++;
    forged[2].len++;
    for (size_t i = 0; i < ARRAY_LEN(forged); i++)
        guest_send(&guest, forged[i], VIRTIO_VSOCK_OP_RW, "false", 5);
    guest_send(&guest, link.header, VIRTIO_VSOCK_OP_RW, "true", 4);
    ck_assert_str_eq(receive_text(link.host), "true");
}

TEST(a_packet_for_no_connection_is_reset_unless_it_is_a_reset)
{
    guest_open(&guest);
    guest_send(&guest, guest_header(1, 2), VIRTIO_VSOCK_OP_RST, NULL, 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
    guest_send(&guest, guest_header(1, 2), VIRTIO_VSOCK_OP_RW, "stray", 5);

    struct virtio_vsock_hdr reset = guest_receive(&guest).header;
    ck_assert(reset.op == VIRTIO_VSOCK_OP_RST && reset.dst_port == 1 && reset.src_port == 2);
}

TEST(a_full_ring_of_requests_for_a_closed_port_are_all_refused)
{
    unsigned refused = 0;

    guest_open(&guest);
    for (uint32_t port = 0; port < QUEUE_SIZE_MAX; port++)
        guest_queue(&guest, guest_header(port, 81), VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
    driver_kick(&guest, TRANSMIT_QUEUE);
    while (next_operation() == VIRTIO_VSOCK_OP_RST)
        refused++;
    ck_assert_uint_eq(refused, QUEUE_SIZE_MAX);
}

TEST(at_the_limit_the_guest_is_refused_and_the_host_waits_for_a_free_stream)
{
    listen_on_port_80();
    guest_open(&guest);

    struct link first = link_open(&guest);
    for (unsigned i = 1; i < VSOCK_STREAMS_MAX; i++)
        link_open(&guest);

    host_dial("CONNECT 52\n");
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_INVALID);
    guest_send(&guest, guest_header(1000, 80), VIRTIO_VSOCK_OP_REQUEST, NULL, 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_RST);
    guest_send(&guest, first.header, VIRTIO_VSOCK_OP_RST, NULL, 0);
    ck_assert_uint_eq(next_operation(), VIRTIO_VSOCK_OP_REQUEST);
}

TEST(a_reset_of_the_device_hangs_up_on_the_host)
{
    guest_open(&guest);

    struct link link = link_open(&guest);
    ck_assert(!at_end(link.host));
    driver_set(&guest, VIRTIO_MMIO_STATUS, 0);
    ck_assert(at_end(link.host));
}

TEST(a_socket_that_does_not_listen_is_refused)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    driver_open(&guest, MIB);
    assert_fails(
        vsock_create(&guest.host, &(struct vsock_options){GUEST_CID, ends[0]}, &guest.device, &err),
        EINVAL, "listening");
}
