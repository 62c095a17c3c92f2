/* Fuzzes a guest's DNS over TCP, split into pieces of any size. Egress is off, so every query is
 * answered at once. Each answer must be complete and follow a complete query with the same id. */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <arpa/nameser.h>

#include "base/socket.h"
#include "net/gateway/dns.h"
#include "tests/fuzz/fuzz.h"

#define STREAM_MAX (8 * KIB)

static struct gateway gateway = {.routes = -1};
static int folder;

void fuzz_start(void)
{
    static const char query[] = "\7\0\30id\1\0\0\1\0\0\0\0\0\0\1X\4test\0\0\1\0\1";
    AUTO_JSON *document = json_pack("{ss}", "mode", "none");
    struct error err;

    MUST(dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) == STDOUT_FILENO);
    MUST((folder = open(scratch_folder(), O_PATH)) >= 0);
    MUST(loop_open(&gateway.loop, &err) == 0 && policy_load(&gateway.policy, document, &err) == 0);
    MUST(dns_open(&gateway, socket(AF_UNIX, SOCK_DGRAM, 0),
                  socket_listen(folder, "dns", SOCK_STREAM | SOCK_NONBLOCK, &err), &err) == 0);
    fuzz_seed(query, sizeof query - 1);
}

static struct input take_message(struct input *stream)
{
    size_t size = input_number(stream, 1) << 8;

    size |= input_number(stream, 1);
    MUST(size <= stream->size);
    return input_take(stream, size);
}

static void check_answers(struct input queries, struct input answers)
{
    while (answers.size > 0) {
        struct input answer = take_message(&answers), query;

        MUST(answer.size >= NS_HFIXEDSZ && answer.size <= NS_PACKETSZ);
        do {
            MUST(queries.size > 0);
            query = take_message(&queries);
        } while (query.size < NS_HFIXEDSZ || memcmp(query.data, answer.data, NS_INT16SZ) != 0);
    }
}

void fuzz_one(struct input input)
{
    static uint8_t answers[4 * STREAM_MAX];
    size_t piece = input_number(&input, 1) + 1, answered = 0;
    struct input queries = input_take(&input, STREAM_MAX);
    struct error err;

    AUTO_CLOSE int guest = socket_connect(folder, "dns", SOCK_STREAM | SOCK_NONBLOCK, &err);
    MUST(guest >= 0);
    for (struct input rest = queries;;) {
        struct input next = input_take(&rest, piece);

        if (next.size == 0 || send(guest, next.data, next.size, MSG_NOSIGNAL) < 0)
            shutdown(guest, SHUT_WR);
        loop_turn(&gateway.loop, 0);

        ssize_t count = recv(guest, answers + answered, sizeof answers - answered, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            break;
        answered += (size_t)MAX(count, 0);
    }
    check_answers(queries, (struct input){answers, answered});
}
