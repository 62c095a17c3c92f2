/* Fuzzes dayflyd's front process between a hostile client and a hostile guest. An input is the
 * length of the guest's bytes, those bytes, and then the client's bytes. The broker authorizes
 * every request. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "base/io.h"
#include "base/text.h"
#include "service/front/handlers.h"
#include "tests/fuzz/fuzz.h"

#define INPUT_MAX (64 * KIB) /* so that no write of ours blocks */
#define SANDBOX "0123abcd-0000-4000-8000-0123456789ab"
#define TOKEN "0123456789abcdef0000000000112233445566778899aabbccddeeff"
#define HEAD(line, more) line " HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer k\r\n" more "\r\n"
#define PREVIEW(line, more) line " HTTP/1.1\r\nHost: 80-" SANDBOX ".localhost\r\n" more "\r\n"
#define UPGRADE "Connection: Upgrade\r\nUpgrade: websocket\r\n"

static struct input guest;

int real_poll(struct pollfd *waits, nfds_t count, int timeout) __asm__("__real_poll");
int poll_without_hangups(struct pollfd *waits, nfds_t count, int timeout) __asm__("__wrap_poll");

/* The end of the input is a half-close, on which the front would give most calls up. */
int poll_without_hangups(struct pollfd *waits, nfds_t count, int timeout)
{
    if (count == 2)
        waits[1].fd = -1;
    return real_poll(waits, count, timeout);
}

static bool is_tunnel(json_t *call)
{
    const char *operation = json_string_value(json_object_get(call, "op"));

    return strcmp(operation, "preview") == 0 || strcmp(operation, "signed_preview") == 0 ||
           strcmp(operation, "cdp") == 0 || strcmp(operation, "view") == 0 ||
           strcmp(operation, "watch_browser") == 0;
}

/* The guest's part is what its server says, what a command prints, or, if it looks like
 * JSON, an item and the result. */
static void answer(struct link *link, json_t *call, struct error *err)
{
    int ends[2];

    if (!is_tunnel(call)) {
        bool is_json = guest.size > 0 && guest.data[0] == '{';

        link_send(link, is_json ? LINK_ITEM : LINK_DATA, guest.data, guest.size, err);
        link_send(link, LINK_END, is_json ? guest.data : (const void *)"{}",
                  is_json ? guest.size : 2, err);
        return;
    }
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    MUST(io_write(ends[0], guest.data, guest.size) == 0 && shutdown(ends[0], SHUT_WR) == 0);
    link_send_socket(link, ends[1], err);
    close(ends[1]);
    while (read(ends[0], (char[KIB]){0}, KIB) > 0)
        continue;
    close(ends[0]);
}

/* Whatever the front sends as JSON must be JSON. */
static void play_worker(int fd)
{
    AUTO(link_close) struct link link = {fd, .socket = -1};
    struct error err;

    MUST(link_receive(&link, 4 * KIB, &err) == 0 && link.kind == LINK_CALL);

    AUTO_JSON *call = json_parse(link.data, link.size, &err);
    MUST(call);
    if (link_send(&link, LINK_ACCEPT, NULL, 0, &err) < 0 ||
        link_receive(&link, LINK_JSON_MAX, &err) < 0)
        return;

    AUTO_JSON *body = json_parse(link.data, link.size, &err);
    MUST(link.kind == LINK_BODY && body);
    answer(&link, call, &err);
}

static void *play_broker(void *calls)
{
    for (struct fd_list sent = {0}; socket_receive(*(int *)calls, &(char){0}, 1, &sent) > 0;
         sent.count = 0)
        play_worker(sent.fds[0]);
    return NULL;
}

static void *read_responses(void *client)
{
    while (read(*(int *)client, (char[KIB]){0}, KIB) > 0)
        continue;
    return NULL;
}

static void seed(const char *from_guest, const char *from_client)
{
    char text[KIB] = {(char)strlen(from_guest)};

    fuzz_seed(text, (size_t)(stpcpy(stpcpy(text + 1, from_guest), from_client) - text));
}

static void seed_e2b(const char *result, const char *line, const char *body)
{
    char request[KIB - UINT8_MAX];

    text_format(request, sizeof request,
                "%s HTTP/1.1\r\nHost: a\r\nX-API-Key: k\r\nContent-Type: application/json\r\n"
                "X-Metadata-A: b\r\nContent-Length: %zu\r\n\r\n%s",
                line, strlen(body), body);
    seed(result, request);
}

static void seed_e2b_routes(void)
{
    static const char sandbox[] = "{\"id\":\"a\",\"status\":\"running\",\"cpu\":1,\"memory_mb\":1,"
                                  "\"disk_mb\":1,\"metadata\":{},\"created_ms\":1}";
    static const char entry[] =
        "{\"name\":\"a\",\"mode\":\"0644\",\"link_end\":\"/b/\",\"mtime\":1,"
        "\"attributes\":{\"e2b.a\":\"b\"},\"kind\":\"created\",\"home\":\"/h\"}";

    seed_e2b(sandbox, "POST /sandboxes",
             "{\"templateID\":\"a:default\",\"network\":{\"allowOut\":[\"192.0.2.1\"],\"denyOut\":"
             "[\"::/0\"],\"rules\":{\"a\":[{\"transform\":{\"headers\":{\"A\":\"Bearer "
             "12345678\"}}}]}}}");
    seed_e2b(sandbox,
             "GET /v2/sandboxes?limit=1&metadata=a%3Db&startedAfter=2030-01-31T12:00:00.5Z", "");
    seed_e2b(sandbox, "GET /sandboxes/a/metrics?end=1", "");
    seed_e2b("a\n", "GET /sandboxes/a/logs", "");
    seed_e2b(entry, "POST /filesystem.Filesystem/ListDir", "{\"path\":\"~/a/..\",\"depth\":2}");
    seed_e2b(entry, "POST /filesystem.Filesystem/GetWatcherEvents", "{\"watcherId\":\"1/a\"}");
    seed_e2b(entry, "POST /files?path=a&signature=v1_a&signature_expiration=9999999999", "a");
    seed_e2b("{\"data\":{\"application/json\":\"[1]\"}}", "POST /execute", "{\"code\":\"1\"}");
    seed_e2b("", "PUT /templates/a/files/0a?expiry=1&token=a", "a");
}

void fuzz_start(void)
{
    static const char page[] = "HTTP/1.1 302 x\r\nLocation: http://localhost:80/\r\nX-Url: "
                               "a\r\nContent-Length: 1\r\n\r\na";

    signal(SIGPIPE, SIG_IGN);
    seed_e2b_routes();
    seed("a\xc3", HEAD("POST /v1/sandboxes/a/exec/stream",
                       "Content-Length: 11\r\n") "{\"cmd\":\"a\"}" HEAD("GET /healthz", ""));
    seed("\xff", HEAD("POST /v1/run", "Expect: 100-continue\r\nContent-Length: 2\r\n") "{}");
    seed("", HEAD("POST /v1/templates/a/build?cpu=2&build_args={\"a\":\"%ff\"}", ""));
    seed("", HEAD("PUT /v1/sandboxes/a/fs?path=%2Fa+b&mode=600",
                  "Transfer-Encoding: chunked\r\n") "1\r\na\r\n0\r\n\r\n");
    seed("",
         HEAD("DELETE /v1/snapshots/a%41", "") HEAD("GET /v1/apps/a", "") HEAD("PATCH /v1/me", ""));
    seed(page, PREVIEW("POST /a",
                       "Origin: http://80-" SANDBOX ".localhost\r\nContent-Length: 1\r\n") "a");
    seed(page, "GET / HTTP/1.1\r\nHost: 80-" TOKEN ".localhost\r\nVia: 81-" TOKEN ".a\r\n\r\n");
    seed("HTTP/1.1 101 x\r\n" UPGRADE "\r\nraw", PREVIEW("GET /", UPGRADE) "raw");
    seed("HTTP/1.1 200 x\r\n\r\n{\"webSocketDebuggerUrl\":\"ws://127.0.0.1:9222/a\"}",
         HEAD("GET /cdp/t", UPGRADE));
    seed(page, HEAD("GET /view/t/frame?after=1", "")
                   HEAD("POST /view/t/input", "Content-Length: 2\r\n") "[]");
    seed("HTTP/1.1 200 x\r\nX-Name: a%22\r\nContent-Length: "
         "24\r\n\r\n{\"failure\":{\"host\":\"a\"}}",
         HEAD("GET /watch/t/state", "") HEAD("GET /view/t/download?id=1", "")
             HEAD("GET /view/t", "")
                 HEAD("POST /view/t/upload?name=a", "Content-Length: 1\r\n") "a");
}

static void ignore(struct exchange *exchange, bool served)
{
    (void)exchange, (void)served;
}

void fuzz_one(struct input input)
{
    static struct exchange exchange = {.peer = "fuzz"};
    pthread_t broker, reader;
    int calls[2], client[2];

    guest = input_string(&input);
    MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, calls) == 0 &&
         socketpair(AF_UNIX, SOCK_STREAM, 0, client) == 0);
    MUST(io_write(client[0], input.data, MIN(input.size, INPUT_MAX)) == 0);
    MUST(shutdown(client[0], SHUT_WR) == 0);
    MUST(pthread_create(&broker, NULL, play_broker, &calls[0]) == 0 &&
         pthread_create(&reader, NULL, read_responses, &client[0]) == 0);

    struct site site = {"", "localhost", calls[1]};
    exchange.site = &site;
    exchange.note_served = ignore;
    client_serve(&exchange, client[1]);
    close(calls[1]);
    close(client[1]);
    pthread_join(broker, NULL);
    pthread_join(reader, NULL);
    close(calls[0]);
    close(client[0]);
}
