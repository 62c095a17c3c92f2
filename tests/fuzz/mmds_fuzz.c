/* The metadata service, from the guest's side. An input is steps: a kind, then a string. */
#include <netinet/tcp.h>

#include "tests/fuzz/fuzz.h"
#include "vmm/mmds/frames.h"
#include "vmm/mmds/host.h"

#define ADDRESS 0xfea9fea9

enum step {
    STEP_FRAME,   /* as it is */
    STEP_CONNECT, /* from another port */
    STEP_DATA,    /* in order, with all that came acknowledged */
    STEP_FLAGS,   /* the same, with the first byte for flags and the second added to the number */
    STEP_KINDS
};

static struct neighbour *host;
static struct segment next;
static uint16_t port;

/* Whatever the host sends must be a sound frame. */
static void deliver(const uint8_t *frame, size_t size)
{
    uint8_t answer[ETH_FRAME_LEN];
    int64_t deadline = INT64_MAX;
    struct segment segment;
    struct ends ends;

    if (host->claims(host, frame, MIN(size, NEIGHBOUR_HEAD_SIZE)))
        host->receive(host, frame, size);
    while ((size = host->send(host, answer, &deadline)) > 0) {
        enum frame_kind kind = frame_read(answer, size, &ends, &segment);

        MUST(kind != FRAME_MALFORMED);
        if (kind == FRAME_SEGMENT && ends.own_port == port) {
            next.acknowledged =
                segment.sequence + (uint32_t)segment.size + !!(segment.flags & (TH_SYN | TH_FIN));
            next.sequence = segment.acknowledged;
        }
    }
}

/* A frame is written from its sender's side, so the guest is "own" here. */
static size_t compose(uint8_t *frame, uint8_t flags, struct input data)
{
    struct ends ends = {
        .guest_address = ADDRESS, .own_address = 1, .guest_port = 80 << 8, .own_port = port};

    return frame_write_segment(frame, &ends,
                               &(struct segment){next.sequence, next.acknowledged, flags, 700,
                                                 flags & TH_SYN ? 300 : 0, (const char *)data.data,
                                                 data.size});
}

static void take_step(enum step step, struct input data)
{
    uint8_t frame[ETH_FRAME_LEN], flags = step == STEP_CONNECT ? TH_SYN : TH_ACK;

    port += step == STEP_CONNECT;
    if (step == STEP_FLAGS) {
        flags = (uint8_t)input_number(&data, 1);
        next.sequence += (uint32_t)(int8_t)input_number(&data, 1);
    }
    if (step == STEP_FRAME)
        deliver(data.data, data.size);
    else
        deliver(frame, compose(frame, flags, data));
}

void fuzz_start(void)
{
    static const char *const requests[] = {
        "GET /a/b HTTP/1.1\r\nAccept: application/json\r\n\r\nGET /c~1/0 HTTP/1.0\r\n\r\n",
        "PUT /latest/api/token HTTP/1.1\r\nX-metadata-token-ttl-seconds: 9\r\n\r\n",
        ("GET / HTTP/1.1\r\nX-metadata-token: "
         "000000000000000000000000000000000000000000000000\r\n\r\n"),
    };
    uint8_t seed[2 + ETH_FRAME_LEN] = {STEP_FRAME};

    seed[1] = (uint8_t)compose(seed + 2, TH_SYN, (struct input){0});
    fuzz_seed(seed, 2U + seed[1]);
    seed[1] = (uint8_t)frame_write_arp_reply(seed + 2, &(struct ends){.guest_address = ADDRESS});
    fuzz_seed(seed, 2U + seed[1]);
    for (size_t i = 0; i < ARRAY_LEN(requests); i++) {
        size_t size = strlen(requests[i]);

        memcpy(mempcpy(seed, (uint8_t[]){STEP_CONNECT, 0, STEP_DATA, (uint8_t)size}, 4),
               requests[i], size);
        memcpy(seed + 4 + size, (uint8_t[]){STEP_DATA, 0, STEP_FLAGS, 1, TH_ACK | TH_FIN}, 5);
        fuzz_seed(seed, size + 9);
    }
}

void fuzz_one(struct input input)
{
    AUTO_JSON *data = json_pack("{s{ss si} s[s]}", "a", "b", "text", "n", 1, "c/", "item");
    AUTO(mmds_close) struct mmds mmds = {.size_max = KIB, .needs_token = input.size % 8 == 0};
    struct error err;

    MUST(mmds_put(&mmds, data, &err) == 0);
    MUST(host = mmds_host_create(&mmds, ADDRESS, &err));
    next = (struct segment){0};
    port = 0;
    while (input.size > 0) {
        enum step step = input_number(&input, 1) % STEP_KINDS;

        take_step(step, input_string(&input));
    }
    MUST(mmds.counts[MMDS_OPENED] - mmds.counts[MMDS_CLOSED] <= MMDS_CONNECTIONS_MAX);
    host->destroy(host);
}
