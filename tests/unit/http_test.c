#include "vmm/api/http.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/text.h"
#include "tests/unit/fakes/driver.h"
#include "tests/unit/test.h"

#define GET(path) "GET " path " HTTP/1.1\r\n\r\n"
#define PUT_HEAD "PUT /put HTTP/1.1\r\n"

static struct loop loop;
static struct http_server server;
static unsigned handled;

/* Describes the request. It takes the descriptors only at /take. */
static struct http_response echo(void *context, struct http_request *request)
{
    struct http_response response = {.status = 200};
    size_t taken = strcmp(request->path, "/take") == 0 ? request->fds.count : 0;

    (void)context;
    handled++;
    if (taken > 0)
        fd_list_close(&request->fds);
    MUST(asprintf(&response.body, "<%s %s %zu:%.*s fds=%zu>", request->method, request->path,
                  request->body_size, (int)MIN(request->body_size, 16), request->body, taken) > 0);
    return response;
}

static int dial(void)
{
    if (!server.loop) {
        assert_ok(loop_open(&loop, &err));
        assert_ok(http_open(&server, socket_listen(AT_FDCWD, "api", SOCK_STREAM, &err), &loop, echo,
                            NULL, HTTP_BODY_MAX, &err));
    }

    int client = socket_connect(AT_FDCWD, "api", SOCK_STREAM | SOCK_NONBLOCK, &err);
    assert_ok(client);
    loop_settle(&loop);
    return client;
}

static const char *ask(int client, const char *text)
{
    send_text(client, text);
    loop_settle(&loop);
    return receive_text(client);
}

#define assert_answer(client, text, words)      \
    do {                                        \
        const char *answer = ask(client, text); \
        assert_contains(answer, words);         \
    } while (0)

TEST(a_connection_serves_request_after_request)
{
    int client = dial();

    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(ask(client, GET("/a")),
                         "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
                         "Content-Length: 17\r\n\r\n<GET /a 0: fds=0>");
}

TEST(pipelined_requests_are_answered_in_order)
{
    const char *answers = ask(dial(), GET("/a") PUT_HEAD "Content-Length: 2\r\n\r\nhi" GET("/c"));

    assert_contains(answers, "<GET /a 0:");
    assert_contains(strstr(answers, "<GET /a"), "<PUT /put 2:hi ");
    assert_contains(strstr(answers, "<PUT /put"), "<GET /c 0:");
}

static const char *const whole_requests[] = {
    PUT_HEAD "Empty:\r\nA-Header-Whose-Name-Is-Longer-Than-Any-We-Know: 1\r\n"
             "content-length: 5\r\n\r\nhello",
    PUT_HEAD "Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
};

TEST_EACH(a_request_may_come_byte_by_byte, whole_requests)
{
    const char *next = whole_requests[row];
    int client = dial();

    for (; next[1]; next++)
        ck_assert_str_eq(ask(client, (char[]){*next, '\0'}), "");
    assert_answer(client, next, "<PUT /put 5:hello ");
}

static const char *const last_requests[] = {
    "GET /a HTTP/1.0\r\n\r\n" GET("/b"),
    "GET /a HTTP/1.1\r\nConnection: close\r\n\r\n" GET("/b"),
};

TEST_EACH(a_client_that_asks_to_close_gets_one_answer, last_requests)
{
    int client = dial();

    assert_answer(client, last_requests[row], "Connection: close");
    ck_assert(at_end(client) && handled == 1);
}

TEST(a_client_that_has_stopped_sending_is_still_answered)
{
    int client = dial();

    send_text(client, GET("/a"));
    shutdown(client, SHUT_WR);
    loop_settle(&loop);
    ck_assert_ptr_nonnull(strstr(receive_text(client), "<GET /a"));
}

TEST(a_client_that_expects_100_continue_gets_it_before_its_body)
{
    int client = dial();

    ck_assert_str_eq(ask(client, PUT_HEAD "EXPECT: 100-Continue\r\nContent-Length: 2\r\n\r\n"),
                     "HTTP/1.1 100 Continue\r\n\r\n");
    assert_answer(client, "hi", "<PUT /put 2:hi ");
    ck_assert_str_eq(ask(client, PUT_HEAD "Content-Length: 2\r\n\r\n"), "");
}

TEST(a_client_that_expects_100_continue_need_not_wait_or_have_a_body)
{
    int client = dial();

    assert_answer(client, PUT_HEAD "Expect: 100-continue\r\n\r\n", "\r\n\r\n<PUT /put 0:");
    assert_answer(client, PUT_HEAD "Content-Length: 2\r\nExpect: 100-continue\r\n\r\nhi",
                  "100 Continue\r\n\r\nHTTP/1.1 200");
}

static void assert_refused(const char *request, const char *words)
{
    unsigned handled_before = handled;
    int client = dial();
    const char *answer = ask(client, request);

    assert_contains(answer, "HTTP/1.1 400 ");
    assert_contains(answer, words);
    ck_assert(at_end(client) && handled == handled_before);
}

static const char *const malformed[] = {
    "\x16\x03\x01 hello",
    "GET /a HTTP/x\r\n\r\n",
    "GET /a HTTP/1.1\r\nno colon\r\n\r\n",
    PUT_HEAD "Content-Length: -1\r\n\r\n",
    PUT_HEAD "Content-Length: 99999999999999999999\r\n\r\n",
    PUT_HEAD "Content-Length: 1\r\nContent-Length: 2\r\n\r\nhi",
    PUT_HEAD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    PUT_HEAD "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    "GET /a HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
};

TEST_EACH(a_malformed_request_is_refused_and_the_server_goes_on, malformed)
{
    assert_refused(malformed[row], "{\"fault_message\":\"bad HTTP request: ");
    assert_answer(dial(), GET("/a"), "200 OK");
}

/* `count` letters between two texts. */
static const char *padded(const char *before, size_t count, const char *after)
{
    static char text[2 * HTTP_BODY_MAX];

    text_copy(text, sizeof text, before);
    memset(text + strlen(before), 'x', count);
    text_copy(text + strlen(before) + count, KIB, after);
    return text;
}

TEST(a_path_is_bounded)
{
    assert_answer(dial(), padded("GET /", HTTP_PATH_MAX - 2, " HTTP/1.1\r\n\r\n"), "200 OK");
    assert_refused(padded("GET /", HTTP_PATH_MAX - 1, " HTTP/1.1\r\n\r\n"),
                   "path is too long: the limit is 255 bytes");
}

TEST(a_head_is_bounded)
{
    assert_answer(dial(), padded(PUT_HEAD "A: ", HTTP_HEAD_MAX - 100, "\r\n\r\n"), "200 OK");
    assert_refused(padded(PUT_HEAD "A: ", HTTP_HEAD_MAX, "\r\n\r\n"),
                   "too many header bytes: the limit is 8192 bytes");
}

TEST(a_body_is_bounded_whether_announced_or_chunked)
{
    assert_answer(dial(), padded(PUT_HEAD "Content-Length: 51200\r\n\r\n", HTTP_BODY_MAX, ""),
                  " 51200:xxx");
    assert_refused(PUT_HEAD "Content-Length: 51201\r\n\r\n", "larger than 51200");
    assert_refused(padded(PUT_HEAD "Transfer-Encoding: chunked\r\n\r\nc800\r\n", HTTP_BODY_MAX,
                          "\r\n1\r\nx\r\n0\r\n\r\n"),
                   "larger than 51200");
}

TEST(a_client_that_never_reads_holds_up_only_itself)
{
    int deaf = dial();
    unsigned asked = 0;

    for (; send(deaf, GET("/a"), strlen(GET("/a")), MSG_NOSIGNAL) > 0; asked++) {
        MUST(asked < 1000000);
        loop_settle(&loop);
    }
    ck_assert_uint_lt(handled, asked);
    assert_answer(dial(), GET("/b"), "<GET /b");

    while (*receive_text(deaf))
        loop_settle(&loop);
    ck_assert_uint_eq(handled, asked + 1);
}

TEST(one_client_too_many_displaces_the_quietest)
{
    int clients[HTTP_CLIENTS_MAX];

    for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++)
        clients[i] = dial();
    ask(clients[0], GET("/a"));
    assert_answer(dial(), GET("/a"), "200 OK");
    for (size_t i = 0; i < HTTP_CLIENTS_MAX; i++)
        ck_assert_int_eq(at_end(clients[i]), i == 1);
}

/* Returns a socket that is at its end once the server has closed what was sent. */
static int send_with_descriptor(int client, const char *text)
{
    int ends[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    MUST(socket_send(client, text, strlen(text), &(struct fd_list){{ends[0]}, 1}) > 0);
    close(ends[0]);
    return ends[1];
}

TEST(a_descriptor_that_the_handler_leaves_is_closed)
{
    int client = dial();
    int probe = send_with_descriptor(client, "GET /a HTTP/1.1\r\n");

    loop_settle(&loop);
    ck_assert(!at_end(probe));
    assert_answer(client, "\r\n", "200 OK");
    ck_assert(at_end(probe));
}

/* The kernel hands both requests and the descriptor to one read. */
TEST(a_descriptor_reaches_its_request_behind_a_pipelined_one)
{
    int client = dial();

    send_text(client, GET("/a"));
    send_with_descriptor(client, GET("/take"));
    assert_answer(client, "", "<GET /take 0: fds=1>");
}
