/* What reaches a server over a relayed connection, when its first request was allowed. */
#include <sys/socket.h>

#include "base/text.h"
#include "tests/unit/fakes/world.h"
#include "tests/unit/test.h"

#define SERVER IPV4(192, 0, 2, 1)
#define ALLOWS "{'mode': 'allow', 'allow': ['a.example', 'b.example']"

#define HEADERS " / HTTP/1.1\r\nHost: a.example\r\n"
#define GET "GET" HEADERS "\r\n"
#define POST "POST" HEADERS
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"
#define OTHER "GET / HTTP/1.1\r\nHost: b.example\r\n\r\n"
#define DENIED "GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n" /* 38 bytes, or 0x26 */
#define OFFER "GET" HEADERS "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
#define SWITCH "HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n" /* 61 */
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

static const struct zone_record records[] = {{"a.example", ns_t_a, "192.0.2.1"}, {0}};
static struct connection *connection;
static char arrived[256 * KIB];
static size_t arrived_size;

static void start_under(const char *policy, uint16_t port)
{
    world_start(policy, records);
    world_ask("a.example", ns_t_a);
    connection = world_connect(SERVER, port);
}

static void start(uint16_t port)
{
    start_under(ALLOWS "}", port);
}

static void sends_in_pieces(int fd, const char *text, size_t piece)
{
    for (size_t at = 0, size = strlen(text); at < size; at += piece) {
        ssize_t count;

        send(fd, text + at, MIN(piece, size - at), MSG_NOSIGNAL);
        do {
            world_settle();
            count = recv(connection->server, arrived + arrived_size,
                         sizeof arrived - 1 - arrived_size, 0);
            arrived_size += (size_t)MAX(count, 0);
        } while (count > 0);
    }
}

static void guest_sends(const char *text)
{
    sends_in_pieces(connection->guest, text, 16 * KIB);
}

static void server_sends(const char *text)
{
    sends_in_pieces(connection->server, text, 16 * KIB);
}

static void assert_passed(const char *text)
{
    ck_assert_msg(strcmp(arrived, text) == 0, "the server got \"%.300s\"", arrived);
    ck_assert(!at_end(connection->server));
}

static void assert_cut_before(const char *text, const char *reason)
{
    ck_assert_msg(!strstr(arrived, text), "the server got \"%.300s\"", arrived);
    assert_contains(world_log(), reason);
    ck_assert(connection->server < 0 || at_end(connection->server));
}

static const char *const whole_requests[] = {
    GET,
    GET GET OTHER GET,
    "GET / HTTP/1.0\nHost: a.example\n\n",
    POST "Content-Length: 0\r\n\r\n",
    POST "content-length:  038 \r\n\r\n" DENIED,
    POST "Content-Length: 2\r\nExpect: 100-continue\r\n\r\nhi\r\n",
    CHUNKED "0\r\n\r\n",
    CHUNKED "26;signature=1\r\n" DENIED "\r\nA\r\n0\r\n\r\n56789\r\n000\r\nDigest: x\r\n\r\n",
};

/* Each goes whole and byte by byte, to the web's port and to another. */
TEST_ROWS(every_request_is_judged_and_no_body_is, 4 * ARRAY_LEN(whole_requests))
{
    const char *text = whole_requests[row / 4];
    char twice[KIB];

    start(row & 1 ? 80 : 8080);
    text_format(twice, sizeof twice, "%s%s", text, text);
    sends_in_pieces(connection->guest, twice, row & 2 ? 1 : sizeof twice);
    assert_passed(twice);

    sends_in_pieces(connection->guest, DENIED, row & 2 ? 1 : sizeof twice);
    ck_assert_str_eq(arrived, twice);
    assert_cut_before("never", "\"name\":\"evil.example\"");
}

TEST(a_denied_request_cannot_hide_in_a_pipeline)
{
    start(80);
    guest_sends(GET DENIED GET);
    assert_cut_before("evil", "no rule allows it");
}

TEST(a_later_request_meets_a_denial_under_public_too)
{
    start_under("{'mode': 'public', 'deny': ['evil.example']}", 80);
    guest_sends(GET "GET / HTTP/1.0\r\n\r\n");
    assert_passed(GET "GET / HTTP/1.0\r\n\r\n");
    guest_sends(DENIED);
    assert_cut_before("evil", "a rule denies it");
}

TEST(a_later_request_must_name_a_host_as_the_first_must)
{
    start(80);
    guest_sends(GET);
    guest_sends("GET /evil HTTP/1.0\r\n\r\n");
    assert_cut_before("evil", "no rule allows it");
}

static const char *const ambiguous_requests[] = {
    POST "Content-Length: 38\r\nContent-Length: 0\r\n\r\n",
    POST "Content-Length: 38\r\nTransfer-Encoding: chunked\r\n\r\n",
    POST "Transfer-Encoding: chunked\r\nContent-Length: 38\r\n\r\n",
    POST "Content-Length: +38\r\n\r\n",
    POST "Content-Length: 38, 38\r\n\r\n",
    POST "Content-Length: 18446744073709551616\r\n\r\n",
    POST "Content-Length\v: 38\r\n\r\n",
    POST "A: b\nContent-Length: 38\r\n\r\n",
    POST "Transfer-Encoding: gzip, chunked\r\n\r\n26\r\n",
    POST "Transfer-Encoding: identity\r\n\r\n26\r\n",
    "POST / HTTP/1.0\r\nHost: a.example\r\nTransfer-Encoding: chunked\r\n\r\n26\r\n",
    "POST / HTTP/1.2\r\nHost: a.example\r\nContent-Length: 38\r\n\r\n",
    CHUNKED "0x26\r\n",
    CHUNKED " 26\r\n",
    CHUNKED "26\n",
    CHUNKED "26;a\rb\r\n",
    CHUNKED "26;a=\"\r\n",
    CHUNKED "10000000000000026\r\n",
    CHUNKED "1\r\nabc26\r\n",
    CHUNKED "0\r\nHost: evil.example\r\n\r\n",
    CHUNKED "0\r\n",
    GET "GET http://evil.example/ HTTP/1.1\r\nHost: a.example\r\n\r\n",
    GET "CONNECT evil.example:80 HTTP/1.1\r\nHost: a.example\r\n\r\n",
    GET "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    GET "\26\3\1",
};

TEST_EACH(framing_that_servers_could_read_in_two_ways_is_refused, ambiguous_requests)
{
    start(80);
    guest_sends(ambiguous_requests[row]);
    guest_sends(DENIED);
    assert_cut_before("evil", "malformed");
}

TEST(a_later_request_cannot_hide_its_host_by_ending_early)
{
    start(80);
    guest_sends(GET "GET / HTTP/1.1\r\nHost: evil.example\r\n");
    shutdown(connection->guest, SHUT_WR);
    world_settle();
    assert_cut_before("evil", "malformed");
}

static const struct {
    const char *before, *start, *end;
    size_t limit;
} long_parts[] = {
    {GET, "GET" HEADERS "Cookie: ", "\r\n\r\n", 32 * KIB},
    {CHUNKED, "1;", "\r\n", 8 * KIB},
};

TEST_ROWS(the_limits_on_a_head_and_on_a_chunks_line_are_exact, 2 * ARRAY_LEN(long_parts))
{
    static char text[64 * KIB];
    __auto_type part = &long_parts[row / 2];
    char *filler = stpcpy(stpcpy(text, part->before), part->start);
    size_t size = part->limit - strlen(part->start) - strlen(part->end) + (size_t)row % 2;

    memset(filler, 'x', size);
    stpcpy(filler + size, part->end);
    start(80);
    guest_sends(text);
    if (row % 2)
        assert_cut_before("xxx", "malformed");
    else
        assert_passed(text);
}

TEST(a_pipeline_may_be_longer_than_the_buffer)
{
    static char text[200 * KIB];

    for (char *at = text; at + KIB < text + sizeof text;)
        at = stpcpy(at, GET CHUNKED "2\r\nhi\r\n0\r\n\r\n");
    start(80);
    guest_sends(text);
    assert_passed(text);
}

static const struct {
    const char *requests, *responses;
} histories[] = {
    {"", ""},
    {GET, OK},
    {"HEAD" HEADERS "\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"},
    {GET, "HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"},
    {GET, "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
    {OFFER, OK},
};

TEST_EACH(what_follows_an_upgrade_passes_once_the_server_has_agreed, histories)
{
    char text[KIB];

    start(80);
    text_format(text, sizeof text, "%s" OFFER "\x81 frame", histories[row].requests);
    guest_sends(text);
    server_sends(histories[row].responses);
    ck_assert(strstr(arrived, OFFER) && !strstr(arrived, "frame"));
    sends_in_pieces(connection->server, SWITCH, 1);
    assert_passed(text);
    assert_contains(receive_text(connection->guest), SWITCH);
}

static const struct {
    const char *requests, *responses;
} false_upgrades[] = {
    {OFFER, OK},
    {OFFER, "HTTP/1.1 101 With no Upgrade field\r\n\r\n"},
    {OFFER, "no HTTP at all"},
    {GET, SWITCH},
    {GET OFFER, "HTTP/1.1 200 OK\r\nContent-Length: 61\r\n\r\n" SWITCH OK},
};

TEST_EACH(requests_are_still_judged_if_the_server_has_not_agreed, false_upgrades)
{
    start(80);
    guest_sends(false_upgrades[row].requests);
    guest_sends(DENIED);
    sends_in_pieces(connection->server, false_upgrades[row].responses, 1);
    assert_cut_before("evil", "no rule allows it");
}

TEST(a_connection_ends_if_the_server_leaves_an_offer_unanswered)
{
    start(80);
    guest_sends(OFFER "\x81 frame");
    shutdown(connection->guest, SHUT_WR);
    shutdown(connection->server, SHUT_WR);
    world_settle();
    assert_cut_before("frame", "\"close\"");
}

TEST(an_offer_of_http2_is_withdrawn_and_http1_goes_on)
{
    start(80);
    guest_sends("GET" HEADERS "Upgrade: websocket, H2C\r\n\r\n" GET);
    assert_passed("GET" HEADERS "X-Unmet: websocket, H2C\r\n\r\n" GET);
    server_sends(SWITCH);
    guest_sends("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
    assert_cut_before("PRI", "malformed");
}

static const char *const other_protocols[] = {
    "SSH-2.0-client\r\n" DENIED,
    "EHLO a.example\r\nDATA\r\n" DENIED,
    "*1\r\n$4\r\nPING\r\n",
    "{\"line\": \"GET / HTTP/1.1\"}\n",
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "get /key\r\n",
    "OPTIONS rtsp://a.example/ RTSP/1.0\r\n",
};

TEST_ROWS(another_protocol_passes_on_another_port, 2 * ARRAY_LEN(other_protocols))
{
    start(2525);
    server_sends("220 ready\r\n");
    ck_assert_str_eq(receive_text(connection->guest), "220 ready\r\n");
    sends_in_pieces(connection->guest, other_protocols[row / 2], row % 2 ? 1 : KIB);
    assert_passed(other_protocols[row / 2]);
}

static const char *const odd_first_lines[] = {
    " GET / HTTP/1.1\r\n", "G.T / HTTP/1.1\r\n", "GET / HTTP/2.0\r\n", "GET / http/1.1 \n",
    "GET /\r\n",           "GET  /\r\n",         "GET / RTSP/1.0\r\n", "GET http://a.example/\r\n"};

TEST_EACH(a_request_cannot_pass_for_another_protocol, odd_first_lines)
{
    start(8080);
    guest_sends(odd_first_lines[row]);
    guest_sends("Host: evil.example\r\n\r\n");
    assert_cut_before("evil", "malformed");
}

/* The first row is the control. */
static const char *const later_denials[] = {ALLOWS ", 'deny': ['c.example']}",
                                            ALLOWS ", 'deny': ['a.example']}",
                                            ALLOWS ", 'deny': ['b.example']}"};

TEST_EACH(a_new_policy_judges_the_first_name_and_the_latest, later_denials)
{
    start(80);
    guest_sends(GET OTHER);
    world_set_policy(later_denials[row]);
    ck_assert_int_eq(at_end(connection->server), row > 0);
}

TEST(a_connection_that_nobody_has_read_does_not_outlive_the_first_name_rule)
{
    start_under("{'mode': 'public', 'quota': 1000000}", 80);
    guest_sends(GET);
    assert_passed(GET);
    world_set_policy("{'mode': 'public', 'quota': 1000000, 'deny': ['evil.example']}");
    guest_sends(DENIED);
    assert_cut_before("evil", "name rule");
}
