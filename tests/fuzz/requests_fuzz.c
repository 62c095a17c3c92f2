/* Fuzzes the HTTP request filter with both the guest's and the server's bytes. The result must not
 * depend on how they are split, and a second parser must find no unchecked request in the forwarded
 * bytes. */
#include "net/gateway/requests.h"

#include "tests/fuzz/fuzz.h"

#define STREAM_MAX (64 * KIB)

struct run {
    struct requests requests;
    unsigned judged;
    size_t passed;
    const char *denial;
    uint8_t data[STREAM_MAX];
};

void fuzz_start(void)
{
    fuzz_seed_text("\3\1.POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
                   "2;x\r\nhi\r\n0\r\nA: b\r\n\r\nPUT / HTTP/1.1\r\nContent-Length: 1\r\n\r\n."
                   "GET / HTTP/1.1\r\nHost: denied\r\n\r\n");
    fuzz_seed_text("\3\63HTTP/1.1 101 x\r\nConnection: upgrade\r\nUpgrade: w\r\n\r\n"
                   "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: w\r\n\r\nframes");
    fuzz_seed_text("\3\1.GET / HTTP/1.1\r\nUpgrade: h2c\r\n\r\nPRI * HTTP/2.0\r\n");
}

static const char *judge(struct requests *requests, const char *name)
{
    CONTAINER_OF(requests, struct run, requests)->judged++;
    return strcmp(name, "denied") == 0 ? "denied" : NULL;
}

static void offer(struct run *run, size_t size, bool ended)
{
    run->passed += requests_pass(&run->requests, run->data + run->passed, size - run->passed, ended,
                                 &run->denial);
    MUST(run->passed <= size);
}

static void play(struct run *run, struct input guest, struct input server, size_t piece)
{
    run->judged = run->passed = 0;
    memcpy(run->data, guest.data, guest.size);
    requests_open(&run->requests, judge);
    for (size_t size = piece; size < guest.size; size += piece)
        offer(run, size, false);
    offer(run, guest.size, false);
    requests_read_response(&run->requests, server.data, server.size, true);
    offer(run, guest.size, true);
    MUST(run->denial || run->passed == guest.size);
}

static int count_request(http_parser *parser)
{
    ++*(unsigned *)parser->data;
    return 0;
}

void fuzz_one(struct input input)
{
    static const http_parser_settings settings = {.on_headers_complete = count_request};
    static struct run whole, cut;
    size_t piece = input_number(&input, 1) + 1;
    struct input server = input_string(&input), guest = input_take(&input, STREAM_MAX);
    unsigned found = 0;
    http_parser parser = {.data = &found};

    play(&whole, guest, server, STREAM_MAX);
    play(&cut, guest, server, piece);
    MUST(whole.passed == cut.passed && whole.judged == cut.judged && whole.denial == cut.denial);
    if (whole.judged == 0 || whole.requests.switched)
        return;
    http_parser_init(&parser, HTTP_REQUEST);
    http_parser_execute(&parser, &settings, (const char *)whole.data, whole.passed);
    MUST(found <= whole.judged);
}
