/* The metadata service's TCP, against a client whose link loses and repeats segments. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "tests/unit/test.h"
#include "vmm/mmds/frames.h"
#include "vmm/mmds/host.h"

#define VALUE_SIZE 20000
#define REQUESTS "GET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n"
/* The first sequence number is chosen so that both sides' numbers wrap during a test. */
#define FIRST (UINT32_MAX - 9)

static struct mmds mmds = {.size_max = MIB};
static struct tcp tcp;
static int64_t now = 1;

static struct {
    uint32_t expected, acknowledged;
    bool connected, finished;
    size_t size;
    char stream[3 * VALUE_SIZE];
} client;

static void start(void)
{
    static char value[VALUE_SIZE];
    AUTO_JSON *data = json_stringn(memset(value, 'v', VALUE_SIZE), VALUE_SIZE);

    assert_ok(mmds_put(&mmds, data, &err));
    tcp_open(&tcp, &(struct segment){FIRST, .flags = TH_SYN, .data_max = 1000}, FIRST);
}

static void client_take(const struct segment *segment)
{
    ck_assert(!(segment->flags & TH_RST) && segment->size <= 1000);
    client.acknowledged = segment->acknowledged;
    if (segment->flags & TH_SYN && !client.connected) {
        client.connected = true;
        client.expected = segment->sequence + 1;
    } else if (client.connected && segment->sequence == client.expected) {
        if (segment->size > 0)
            memcpy(client.stream + client.size, segment->data, segment->size);
        client.size += segment->size;
        client.finished |= segment->flags & TH_FIN;
        client.expected += (uint32_t)segment->size + !!(segment->flags & TH_FIN);
    }
}

/* Some of what the server has not acknowledged, or the FIN. */
static struct segment client_next(uint64_t *seed)
{
    size_t sent = MIN(client.acknowledged - (FIRST + 1), strlen(REQUESTS));
    size_t from = sent - (client.finished ? 0 : random_below(seed, MIN(sent, 3) + 1));

    return (struct segment){
        .sequence = FIRST + 1 + (uint32_t)from,
        .acknowledged = client.expected,
        .flags = TH_ACK | (client.finished ? TH_FIN : 0),
        .window = (uint16_t)(random_below(seed, 4) * 1500),
        .data = &REQUESTS[from],
        .size = random_below(seed, strlen(REQUESTS) - from + 1),
    };
}

static size_t count_of(char wanted)
{
    size_t count = 0;

    for (size_t i = 0; i < client.size; i++)
        count += client.stream[i] == wanted;
    return count;
}

TEST_ROWS(two_answers_arrive_whole_and_the_connection_ends, 40)
{
    uint64_t seed = (uint64_t)row + 1, loss = (uint64_t)row % 4 * 10;
    struct segment segment;

    start();
    for (int round = 0; !tcp.ended; round++, now += 100 * NS_PER_MS) {
        ck_assert_int_lt(round, 5000);
        while (tcp_send(&tcp, &mmds, now, &segment)) {
            if (random_below(&seed, 100) >= loss)
                client_take(&segment);
        }
        segment = client_next(&seed);
        for (int copy = 0; copy < 2 && client.connected; copy++) {
            if (random_below(&seed, 100) >= loss)
                tcp_receive(&tcp, &segment);
        }
    }
    ck_assert(client.finished);
    ck_assert_uint_eq(count_of('v'), 2 * VALUE_SIZE + 1); /* and one in "keep-alive" */
    assert_contains(client.stream, "vHTTP/1.1 200 OK\r\nConnection: close");
    tcp_close(&tcp);
}

TEST(a_guest_that_stays_silent_is_reset)
{
    struct segment segment = {0};
    unsigned sent = 0;

    start();
    for (; !tcp.ended; now = tcp.resend_at) {
        ck_assert(tcp_send(&tcp, &mmds, now, &segment));
        sent++;
    }
    ck_assert(segment.flags & TH_RST && sent == TCP_RESENDS_MAX + 2);
}

TEST(an_acknowledgement_of_what_was_never_sent_is_ignored)
{
    struct segment segment;

    start();
    ck_assert(tcp_send(&tcp, &mmds, now, &segment));
    tcp_receive(&tcp, &(struct segment){FIRST + 1, FIRST + 2, TH_ACK, .data = ""});
    ck_assert(!tcp.established);
    tcp_receive(&tcp, &(struct segment){FIRST + 1, FIRST + 1, TH_ACK, .data = ""});
    ck_assert(tcp.established);
}

TEST(a_request_with_no_end_is_refused_at_the_limit)
{
    static char data[TCP_DATA_MAX];
    struct segment segment;

    start();
    memset(data, 'G', sizeof data);
    for (int round = 0; round < 1000 && !client.finished; round++) {
        while (tcp_send(&tcp, &mmds, now, &segment))
            client_take(&segment);
        tcp_receive(&tcp, &(struct segment){client.acknowledged, client.expected, TH_ACK,
                                            UINT16_MAX, .data = data, .size = sizeof data});
    }
    ck_assert(client.finished);
    ck_assert_mem_eq(client.stream, "HTTP/1.1 400", 12);
    ck_assert_uint_le(client.acknowledged - (FIRST + 1), 2 * MMDS_REQUEST_MAX);
    tcp_close(&tcp);
}

/* A frame is written from its sender's side, so the guest is "own" here. */
TEST(each_connection_past_the_limit_replaces_another)
{
    struct ends ends = {.guest_address = 2, .own_address = 1, .guest_port = htons(80)};
    struct neighbour *host = mmds_host_create(&mmds, ends.guest_address, &err);
    uint8_t frame[ETH_FRAME_LEN];

    for (ends.own_port = 1; ends.own_port < UINT16_MAX; ends.own_port++) {
        host->receive(host, frame,
                      frame_write_segment(frame, &ends, &(struct segment){.flags = TH_SYN}));
        MUST(mmds.counts[MMDS_OPENED] == ends.own_port);
        MUST(mmds.counts[MMDS_OPENED] - mmds.counts[MMDS_CLOSED] ==
             MIN(ends.own_port, MMDS_CONNECTIONS_MAX));
    }
    host->destroy(host);
}
