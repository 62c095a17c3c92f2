/* Fuzzes an intercepted connection with both the guest's and the host's bytes, cut into pieces. The
 * guest must never get the secret, the host must get it only where it is due, and no queue may grow
 * without bound. */
#include "net/interceptor/conversation.h"

#include "net/gateway/event.h"
#include "tests/fuzz/fuzz.h"

#define VALUE "s3cr3t-value"
#define QUEUE_MAX (256 * KIB)
#define OUTPUT_MAX MIB

void skip_log(const struct event *event) __asm__("__wrap_gateway_log");

static struct secrets secrets;

void skip_log(const struct event *event)
{
    MUST(!event->secret || strncmp(event->path, "/in", 3) == 0);
}

static void seed(const char *guest, const void *host, size_t size)
{
    uint8_t input[KIB] = {3, (uint8_t)strlen(guest)};
    uint8_t *end = mempcpy(mempcpy(input + 2, guest, input[1]), host, size);

    fuzz_seed(input, (size_t)(end - input));
}

#define SEED(guest, host) seed(guest, host, sizeof(host) - 1)
#define GET "GET /in/%41 HTTP/1.1\r\nHost: a.test\r\n"

void fuzz_start(void)
{
    AUTO_JSON *list = json_pack("[{ss ss s[s] s[s] ss}]", "name", "n", "value", VALUE, "hosts",
                                "a.test", "paths", "/in", "basic", "me");

    MUST(secrets_load(&secrets, list, &(struct error){0}) == 0);
    SEED(GET "\r\n" GET "\r\n",
         "HTTP/1.1 200 OK\r\nA: " VALUE "\r\nContent-Length: 12\r\n\r\n" VALUE);
    SEED("POST /in HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: "
         "chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
         "HTTP/1.1 100 x\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
         "6\r\ns3cr3t\r\n6\r\n-value\r\n0\r\n\r\n");
    SEED(GET "\r\n", "HTTP/1.1 200 OK\r\nContent-Encoding: deflate\r\n\r\n"
                     "\x78\x01\x01\x0c\x00\xf3\xff" VALUE);
    SEED(GET "Upgrade: websocket\r\n\r\n",
         "HTTP/1.1 101 x\r\nConnection: upgrade\r\nUpgrade: w\r\n\r\n"
         "\x01\x06s3cr3t\x89\x01.\x80\x06-value");
}

static void give(struct party *party, struct input *input, size_t size)
{
    struct input piece = input_take(input, size);

    buffer_add(&party->sent, piece.data, piece.size);
    party->has_ended = input->size == 0;
}

/* The host is silent until it has been asked, since unasked bytes just end the conversation. */
void fuzz_one(struct input input)
{
    AUTO(conversation_free) struct conversation talk = {{"a.test", 443}, .host_is_verified = true};
    size_t piece = input_number(&input, 1) + 1, total = 0;
    struct input guest = input_string(&input);

    for (bool is_moving = true; is_moving && talk.stage < CLOSING && total < OUTPUT_MAX;) {
        bool hears_guest = conversation_wants_guests_bytes(&talk);
        bool hears_host = talk.stage != AWAITING_REQUEST && conversation_wants_hosts_bytes(&talk);
        struct buffer *got = &talk.guest.to_receive;

        if (hears_guest)
            give(&talk.guest, &guest, piece);
        if (hears_host)
            give(&talk.host, &input, piece);
        conversation_advance(&talk, &secrets);
        /* Two WebSocket frames could spell it by chance. */
        MUST(talk.response.part == RESPONSE_SWITCHED || got->size == 0 ||
             !memmem(got->data, got->size, VALUE, strlen(VALUE)));
        MUST(got->size + talk.host.to_receive.size + talk.response.body.size < QUEUE_MAX);
        is_moving = hears_guest || hears_host || got->size > 0;
        total += got->size;
        got->size = talk.host.to_receive.size = 0;
    }
}
