/* An open vsock connection: credit, half-closing and the end. */
#include <sys/socket.h>

#include "tests/unit/fakes/vsock_guest.h"
#include "tests/unit/test.h"

#define BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)
#define CHUNK 4000

static struct driver guest;
static struct link stream;
static uint8_t sent[4 * MIB], received[4 * MIB];
static uint32_t sent_size, received_size;
static uint32_t credit_end = STREAM_WINDOW; /* how far the guest may send */

static void open_stream(void)
{
    random_fill(1, sent, sizeof sent);
    guest_open(&guest);
    stream = link_open(&guest);
}

static void guest_write(uint32_t size)
{
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_RW, sent + sent_size, size);
    sent_size += size;
}

/* Sends until the credit or the data runs out. */
static void guest_spend_credit(void)
{
    for (;;) {
        struct virtio_vsock_hdr update = guest_receive(&guest).header;
        uint32_t end = MIN(credit_end, sizeof sent);

        if (update.op == VIRTIO_VSOCK_OP_CREDIT_UPDATE)
            credit_end = update.fwd_cnt + update.buf_alloc;
        else if (update.op != VIRTIO_VSOCK_OP_INVALID)
            ck_abort_msg("the guest got operation %d", update.op);
        else if (sent_size < end)
            guest_write(MIN(CHUNK, end - sent_size));
        else
            return;
    }
}

static bool host_read(size_t size)
{
    ssize_t count =
        read(stream.host, received + received_size, MIN(size, sizeof received - received_size));

    received_size += (uint32_t)MAX(count, 0);
    loop_settle(&guest.loop);
    return count > 0;
}

static void assert_host_gets_everything_then_the_end(void)
{
    while (host_read(CHUNK))
        continue;
    ck_assert_uint_eq(received_size, sent_size);
    ck_assert(memcmp(received, sent, sent_size) == 0);
    ck_assert(at_end(stream.host));
}

static void assert_guest_gets(uint16_t operation, uint32_t flags, const char *data)
{
    struct packet packet = guest_receive(&guest);

    ck_assert_uint_eq(packet.header.op, operation);
    ck_assert_uint_eq(packet.header.flags, flags);
    ck_assert_str_eq(packet.data, data);
}

static bool host_can_write(void)
{
    return send(stream.host, "x", 1, MSG_NOSIGNAL) == 1 || errno != EPIPE;
}

TEST(the_guest_gets_no_more_than_its_credit)
{
    open_stream();
    stream.header.buf_alloc = 4;
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_CREDIT_UPDATE, NULL, 0);
    send_text(stream.host, "0123456789");
    assert_guest_gets(VIRTIO_VSOCK_OP_RW, 0, "0123");
    assert_guest_gets(VIRTIO_VSOCK_OP_INVALID, 0, "");

    stream.header.fwd_cnt = 3;
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_CREDIT_UPDATE, NULL, 0);
    assert_guest_gets(VIRTIO_VSOCK_OP_RW, 0, "456");

    /* A window may shrink below what is outstanding. */
    stream.header.buf_alloc = 2;
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_CREDIT_UPDATE, NULL, 0);
    assert_guest_gets(VIRTIO_VSOCK_OP_INVALID, 0, "");
}

TEST(megabytes_reach_the_guest_unchanged)
{
    open_stream();
    while (received_size < sizeof sent) {
        ssize_t count = write(stream.host, sent + sent_size, sizeof sent - sent_size);
        struct packet packet = guest_receive(&guest);

        MUST(packet.header.op == VIRTIO_VSOCK_OP_RW);
        sent_size += (uint32_t)MAX(count, 0);
        memcpy(received + received_size, packet.data, packet.header.len);
        stream.header.fwd_cnt = received_size += packet.header.len;
        guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_CREDIT_UPDATE, NULL, 0);
    }
    ck_assert(memcmp(received, sent, sizeof sent) == 0);
}

TEST(megabytes_reach_a_slow_host_unchanged)
{
    open_stream();
    guest_spend_credit();
    ck_assert_uint_lt(sent_size, sizeof sent);
    while (host_read(50000))
        guest_spend_credit();
    ck_assert_uint_eq(received_size, sizeof sent);
    ck_assert(memcmp(received, sent, sizeof sent) == 0);
}

TEST(a_guest_that_sends_no_more_than_its_own_buffer_gets_credit)
{
    open_stream();
    stream.header.buf_alloc = CHUNK;
    guest_write(CHUNK);

    struct virtio_vsock_hdr update = guest_receive(&guest).header;
    ck_assert_uint_eq(update.op, VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    ck_assert_uint_eq(update.fwd_cnt, CHUNK);
}

TEST(a_credit_request_is_answered)
{
    open_stream();
    guest_write(10);
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_CREDIT_REQUEST, NULL, 0);

    struct virtio_vsock_hdr update = guest_receive(&guest).header;
    ck_assert_uint_eq(update.op, VIRTIO_VSOCK_OP_CREDIT_UPDATE);
    ck_assert_uint_eq(update.fwd_cnt, 10);
    ck_assert_uint_eq(update.buf_alloc, STREAM_WINDOW);
}

/* The guest is told of its credit in steps, so it may have a step more than it knows. */
TEST(a_guest_that_overdraws_its_credit_is_reset)
{
    open_stream();
    guest_spend_credit();
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_RW, NULL, STREAM_WINDOW / 8 + 1);
    assert_guest_gets(VIRTIO_VSOCK_OP_RST, 0, "");
    assert_host_gets_everything_then_the_end();
}

TEST(a_stalled_stream_does_not_hold_up_another)
{
    open_stream();
    guest_spend_credit();

    struct link other = link_open(&guest);
    guest_send(&guest, other.header, VIRTIO_VSOCK_OP_RW, "through", 7);
    ck_assert_str_eq(receive_text(other.host), "through");
}

TEST(a_busy_stream_takes_turns_with_another)
{
    unsigned before = 0;

    open_stream();

    struct link other = link_open(&guest);
    MUST(write(stream.host, sent, GUEST_WINDOW) == GUEST_WINDOW);
    loop_settle(&guest.loop);
    send_text(other.host, "me too");
    while (before < 100 && guest_receive(&guest).header.src_port != other.header.dst_port)
        before++;
    ck_assert_uint_lt(before, GUEST_WINDOW / RECEIVE_ROOM);
}

TEST(after_the_host_stops_sending_the_guest_still_can)
{
    open_stream();
    send_text(stream.host, "question");
    shutdown(stream.host, SHUT_WR);
    assert_guest_gets(VIRTIO_VSOCK_OP_RW, 0, "question");
    assert_guest_gets(VIRTIO_VSOCK_OP_SHUTDOWN, VIRTIO_VSOCK_SHUTDOWN_SEND, "");
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_RW, "answer", 6);
    ck_assert_str_eq(receive_text(stream.host), "answer");
}

TEST(after_the_guest_stops_sending_the_host_gets_the_backlog_and_still_can)
{
    open_stream();
    guest_spend_credit();
    guest_shut_down(&guest, stream.header, VIRTIO_VSOCK_SHUTDOWN_SEND);
    assert_host_gets_everything_then_the_end();
    while (guest_receive(&guest).header.op == VIRTIO_VSOCK_OP_CREDIT_UPDATE)
        continue;
    send_text(stream.host, "answer");
    assert_guest_gets(VIRTIO_VSOCK_OP_RW, 0, "answer");
}

TEST(data_after_the_guests_own_shutdown_resets_the_stream)
{
    open_stream();
    guest_shut_down(&guest, stream.header, VIRTIO_VSOCK_SHUTDOWN_SEND);
    guest_write(1);
    assert_guest_gets(VIRTIO_VSOCK_OP_RST, 0, "");
}

TEST(after_the_guest_stops_receiving_the_hosts_writes_fail)
{
    open_stream();
    ck_assert(host_can_write());
    guest_shut_down(&guest, stream.header, VIRTIO_VSOCK_SHUTDOWN_RCV);
    ck_assert(!host_can_write());
    guest_send(&guest, stream.header, VIRTIO_VSOCK_OP_RW, "still", 5);
    ck_assert_str_eq(receive_text(stream.host), "still");
}

TEST(the_backlog_reaches_the_host_after_the_guest_has_closed)
{
    open_stream();
    guest_spend_credit();
    guest_shut_down(&guest, stream.header, BOTH);
    assert_guest_gets(VIRTIO_VSOCK_OP_RST, 0, "");
    assert_host_gets_everything_then_the_end();
}

/* Otherwise a host program that writes before it reads would wait for ever. */
TEST(the_hosts_writes_fail_once_the_guest_has_closed_even_with_a_backlog)
{
    open_stream();
    guest_spend_credit();
    guest_shut_down(&guest, stream.header, BOTH);
    ck_assert(!host_can_write());
}

TEST(what_the_host_wrote_before_closing_reaches_the_guest_before_the_end)
{
    open_stream();
    send_text(stream.host, "last words");
    close(stream.host);
    assert_guest_gets(VIRTIO_VSOCK_OP_SHUTDOWN, VIRTIO_VSOCK_SHUTDOWN_RCV, "");
    assert_guest_gets(VIRTIO_VSOCK_OP_RW, 0, "last words");
    assert_guest_gets(VIRTIO_VSOCK_OP_SHUTDOWN, BOTH, "");
    guest_shut_down(&guest, stream.header, BOTH);
    assert_guest_gets(VIRTIO_VSOCK_OP_RST, 0, "");
}

TEST(a_host_that_closes_on_a_backlog_frees_the_waiting_guest)
{
    open_stream();
    guest_spend_credit();
    close(stream.host);
    assert_guest_gets(VIRTIO_VSOCK_OP_SHUTDOWN, VIRTIO_VSOCK_SHUTDOWN_RCV, "");
    assert_guest_gets(VIRTIO_VSOCK_OP_SHUTDOWN, BOTH, "");
}
