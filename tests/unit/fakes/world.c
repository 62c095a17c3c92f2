#include "tests/unit/fakes/world.h"

#include <ares.h>
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <resolv.h>
#include <sys/un.h>

#include "base/socket.h"
#include "base/text.h"
#include "net/gateway/dns.h"
#include "net/gateway/flows.h"
#include "net/gateway/resolver.h"
#include "tests/unit/test.h"

#define TURNS_MAX 10000
#define CHAIN_MAX 20

char world_queries[4 * KIB] = " ";

static struct gateway gateway;
static const struct zone_record *known;
static struct connection connection;
static struct sockaddr_in destination;
static int log_ends[2];

int real_connect(int fd, const void *address, socklen_t size) __asm__("__real_connect");
int fake_connect(int fd, const struct sockaddr *address, socklen_t size) __asm__("__wrap_connect");
int fake_getsockopt(int fd, int level, int option, void *value,
                    const socklen_t *size) __asm__("__wrap_getsockopt");
const struct address_step *fake_judge(struct gateway *owner, uint32_t address,
                                      uint16_t port) __asm__("__wrap_gateway_judge");
void fake_send(ares_channel channel, const uint8_t *query, int size, ares_callback report,
               void *context) __asm__("__wrap_ares_send");

int fake_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    int ends[2];

    if (address->sa_family == AF_UNIX)
        return real_connect(fd, address, size);
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    MUST(dup2(ends[0], fd) == fd && close(ends[0]) == 0);
    connection.server = ends[1];
    return 0;
}

int fake_getsockopt(int fd, int level, int option, void *value, const socklen_t *size)
{
    (void)fd;
    (void)option;
    if (level == SOL_IP)
        memcpy(value, &destination, *size);
    return 0;
}

const struct address_step *fake_judge(struct gateway *owner, uint32_t address, uint16_t port)
{
    return policy_judge_address(&owner->policy, address, port);
}

struct reply {
    uint8_t data[4 * KIB], *end;
    uint8_t *names[64]; /* for compression */
};

static void put_name(struct reply *reply, const char *name)
{
    int size = dn_comp(name, reply->end, NS_MAXCDNAME, reply->names,
                       reply->names + ARRAY_LEN(reply->names));

    MUST(size > 0);
    reply->end += size;
}

static void put_record(struct reply *reply, ns_sect section, const struct zone_record *record)
{
    put_name(reply, record->owner);
    NS_PUT16(record->type, reply->end);
    NS_PUT16(ns_c_in, reply->end);
    NS_PUT32(60, reply->end);

    uint8_t *data = reply->end += NS_INT16SZ;
    if (record->type == ns_t_a) {
        MUST(inet_pton(AF_INET, record->text, data) == 1);
        reply->end += NS_INADDRSZ;
    } else if (record->type == ns_t_txt || record->type == ns_t_hinfo) {
        *data = (uint8_t)strlen(record->text);
        reply->end = mempcpy(data + 1, record->text, *data);
    } else {
        reply->end += record->type == ns_t_mx ? 2 : record->type == ns_t_srv ? 6 : 0;
        put_name(reply, record->text);
    }
    if (record->type == ns_t_soa) {
        put_name(reply, record->owner);
        reply->end += (size_t)5 * NS_INT32SZ;
    }
    ns_put16((unsigned)(reply->end - data), data - NS_INT16SZ);
    reply->data[5 + 2 * section]++;
}

/* A `type` of 0 finds any. */
static const struct zone_record *find(const char *name, uint16_t type)
{
    for (const struct zone_record *one = known; one->owner; one++) {
        if (strcasecmp(one->owner, name) == 0 && (!type || one->type == type))
            return one;
    }
    return NULL;
}

/* It adds the zone's SOA record, and a record that nobody asked for. */
static void put_answer(struct reply *reply, const char *name, uint16_t type)
{
    const struct zone_record *one;

    for (int i = 0; type != ns_t_cname && i < CHAIN_MAX && (one = find(name, ns_t_cname)); i++) {
        put_record(reply, ns_s_an, one);
        name = one->text;
    }
    reply->data[3] = find(name, 0) ? ns_r_noerror : ns_r_nxdomain;
    for (one = known; one->owner; one++) {
        if (strcasecmp(one->owner, name) == 0 && one->type == type)
            put_record(reply, ns_s_an, one);
    }
    while (!(one = find(name, ns_t_soa)) && strchr(name, '.'))
        name = strchr(name, '.') + 1;
    if (one)
        put_record(reply, ns_s_ns, one);
    put_record(reply, ns_s_ar, &(struct zone_record){"glue.example", ns_t_a, "10.9.9.9"});
}

void fake_send(ares_channel channel, const uint8_t *query, int size, ares_callback report,
               void *context)
{
    struct reply reply = {.names = {reply.data}};
    char name[NS_MAXDNAME];

    (void)channel;
    MUST(dn_expand(query, query + size, query + NS_HFIXEDSZ, name, sizeof name) > 0);
    text_append(world_queries, sizeof world_queries, "%s ", name);
    reply.end = mempcpy(reply.data, query, (size_t)size);
    reply.data[2] |= 0x80;
    put_answer(&reply, name, (uint16_t)ns_get16(query + size - NS_QFIXEDSZ));
    report(context, ARES_SUCCESS, 0, reply.data, (int)(reply.end - reply.data));
}

void world_set_policy(const char *policy)
{
    AUTO_JSON *document = test_json(policy);

    assert_ok(policy_load(&gateway.policy, document, &err));
    flows_review(NULL);
}

void world_start(const char *policy, const struct zone_record *records)
{
    known = records;
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, log_ends) == 0);
    MUST(dup2(log_ends[0], STDOUT_FILENO) == STDOUT_FILENO);
    world_set_policy(policy);
    assert_ok(loop_open(&gateway.loop, &err));
    assert_ok(resolver_open(&gateway, "", &err));
    assert_ok(flows_open(&gateway, socket_listen(AT_FDCWD, "relay", SOCK_STREAM, &err), &err));
    assert_ok(dns_open(&gateway, socket(AF_UNIX, SOCK_DGRAM, 0),
                       socket_listen(AT_FDCWD, "dns", SOCK_STREAM, &err), &err));
}

/* Fails if the gateway spins. */
void world_settle(void)
{
    for (int turn = 0; poll(&(struct pollfd){gateway.loop.fd, POLLIN}, 1, 0) > 0; turn++) {
        MUST(turn < TURNS_MAX);
        loop_turn(&gateway.loop, 0);
    }
}

const char *world_log(void)
{
    return receive_text(log_ends[1]);
}

ns_msg world_ask(const char *name, uint16_t type)
{
    static uint8_t answer[4 * KIB];
    struct reply query = {{0, 0, 'i', 'd', 1, 0, 0, 1}};
    AUTO_CLOSE int guest = socket_connect(AT_FDCWD, "dns", SOCK_STREAM, &err);
    ns_msg message;

    query.end = query.data + NS_INT16SZ + NS_HFIXEDSZ;
    put_name(&query, name);
    NS_PUT16(type, query.end);
    NS_PUT16(ns_c_in, query.end);
    ns_put16((unsigned)(query.end - query.data - NS_INT16SZ), query.data);
    MUST(write(guest, query.data, (size_t)(query.end - query.data)) > 0);
    world_settle();

    ssize_t size = recv(guest, answer, sizeof answer, MSG_DONTWAIT);
    MUST(size > 0 && ns_initparse(answer + NS_INT16SZ, (int)size - NS_INT16SZ, &message) == 0);
    return message;
}

struct connection *world_connect(uint32_t address, uint16_t port)
{
    destination = address_socket(address, port);
    connection = (struct connection){socket_connect(AT_FDCWD, "relay", SOCK_STREAM, &err), -1};
    world_settle();
    return &connection;
}
