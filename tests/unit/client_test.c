/* Tests the requests that the front refuses before it calls the broker. No broker runs here. */
#include <sys/socket.h>

#include "base/io.h"
#include "service/front/handlers.h"
#include "tests/unit/test.h"

#define GET "GET /openapi.yaml HTTP/1.1\r\nHost: a\r\n"
#define UPLOAD "PUT /v1/sandboxes/a/fs?path=a HTTP/1.1\r\nHost: a\r\nContent-Length: "

static const struct {
    const char *start, *refrain;
    size_t count;
    const char *end, *answer;
} requests[] = {
    {"", "\r\n", 100, GET "\r\n", "200 OK"},
    {"", "\r\n", 2 * HEAD_SIZE_MAX, GET "\r\n", "larger than 16 KiB"},
    {GET, "A: b\r\n", HEADERS_MAX - 1, "\r\n", "200 OK"},
    {GET, "A: b\r\n", HEADERS_MAX, "\r\n", "at most 100 headers"},
    {UPLOAD, "68719476736", 1, "\r\n\r\n", "HTTP/1.1 5"},
    {UPLOAD, "68719476737", 1, "\r\n\r\n", "at most 64 GiB"},
};

static void note_nothing(struct exchange *exchange, bool served)
{
    (void)exchange;
    (void)served;
}

TEST_EACH(a_head_and_the_file_that_it_announces_are_bounded, requests)
{
    static const struct site site = {"", "", -1};
    static struct exchange exchange = {.site = &site, .note_served = note_nothing};
    static char text[5 * HEAD_SIZE_MAX];
    char answer[KIB] = "", *end = stpcpy(text, requests[row].start);
    int ends[2];

    for (size_t i = 0; i < requests[row].count; i++)
        end = stpcpy(end, requests[row].refrain);
    stpcpy(end, requests[row].end);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    MUST(io_write(ends[0], text, strlen(text)) == 0 && shutdown(ends[0], SHUT_WR) == 0);
    client_serve(&exchange, ends[1]);
    MUST(io_read(ends[0], answer, sizeof answer - 1) > 0);
    assert_contains(answer, requests[row].answer);
}
