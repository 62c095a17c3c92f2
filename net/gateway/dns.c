#include "net/gateway/dns.h"

#include <errno.h>
#include <string.h>

#include "net/gateway/names.h"
#include "net/gateway/question.h"
#include "net/gateway/resolver.h"
#include "net/gateway/zone.h"

#define LENGTH_SIZE 2
#define QUERY_MAX (2 * KIB)

struct client {
    struct watch socket;
    uint64_t serial; /* distinguishes this client from earlier ones in the same slot */
    size_t size;
    uint8_t input[LENGTH_SIZE + QUERY_MAX];
};

/* A query, and where its answer goes. */
struct exchange {
    struct question question;
    struct sockaddr_in peer;
    struct client *client; /* NULL for UDP */
    uint64_t serial;
};

/* An exchange whose reply is held back until zone_judge has decided on its zone. */
struct pending {
    struct exchange exchange;
    struct found found;
    uint8_t message[];
};

static struct gateway *gateway;
static struct watch datagrams, listener;
static struct client clients[DNS_CLIENTS_MAX];
static uint64_t client_count;

/* The answer starts LENGTH_SIZE bytes into `framed`, which leaves room for TCP's length prefix. A
 * TCP client that does not read its answers is disconnected. */
static void send_answer(const struct exchange *exchange, uint8_t *framed, size_t size)
{
    struct client *client = exchange->client;

    if (!client) {
        sendto(datagrams.fd, framed + LENGTH_SIZE, size, 0,
               (const struct sockaddr *)&exchange->peer, sizeof exchange->peer);
    } else if (client->serial == exchange->serial && client->socket.events) {
        memcpy(framed, &(uint16_t){htons((uint16_t)size)}, LENGTH_SIZE);
        if (send(client->socket.fd, framed, LENGTH_SIZE + size, MSG_NOSIGNAL) !=
            (ssize_t)(LENGTH_SIZE + size))
            loop_drop(&gateway->loop, &client->socket);
    }
}

static void answer_with(const struct exchange *exchange, const struct found *found)
{
    uint8_t framed[LENGTH_SIZE + NS_PACKETSZ];

    send_answer(exchange, framed,
                question_answer(&exchange->question, found->code, found->addresses, found->count,
                                found->ttl, framed + LENGTH_SIZE));
}

static void deny(const struct exchange *exchange, int code, const char *denial)
{
    gateway_log(&(struct event){"lookup", denial, .name = exchange->question.name});
    answer_with(exchange, &(struct found){code});
}

static void log_lookup(const struct exchange *exchange, const struct found *found)
{
    gateway_log(&(struct event){"lookup", .name = exchange->question.name,
                                .address = found->count ? found->addresses[0] : 0,
                                .remark = found->code == ns_r_nxdomain ? "no such name"
                                          : found->code                ? "the resolver failed"
                                                                       : NULL});
}

/* Builds a new answer from the matching records, so that nothing else in the resolver's reply
 * reaches the guest. */
static void answer_with_records(const struct exchange *exchange, const struct found *found)
{
    static uint8_t framed[LENGTH_SIZE + NS_MAXMSG];
    const struct question *question = &exchange->question;
    uint8_t *answer = framed + LENGTH_SIZE;
    size_t size = question_answer(question, ns_r_noerror, NULL, 0, 0, answer);
    struct reply_cursor cursor = {0};
    struct record record;

    while (question->type != ns_t_a && reply_next(found, &cursor, &record)) {
        if (record.target[0] && name_why_closed(gateway, record.target, 0))
            continue;
        if (!question_add_record(question, &record, answer, &size,
                                 exchange->client ? NS_MAXMSG : NS_PACKETSZ))
            break;
    }
    log_lookup(exchange, found);
    send_answer(exchange, framed, size);
}

static const char *why_denied(const char *name)
{
    const struct policy *policy = &gateway->policy;

    if (policy->reach == REACH_NONE)
        return "egress is off";
    return name_why_closed(gateway, name, 0)
               ?: policy_allows_name(policy, name, 0) ? NULL
                                                      : "no rule allows it";
}

/* Checks a name again after its lookup, because the policy may have changed in the meantime. It
 * answers a denied name with NXDOMAIN, as if the name did not exist. */
static bool is_still_allowed(const struct exchange *exchange, struct found *found)
{
    const char *name = exchange->question.name;

    if (why_denied(name)) {
        deny(exchange, ns_r_nxdomain, "the policy changed");
        return false;
    }

    const char *denial = resolver_screen(found, name, 0);
    if (denial && found->count == 0)
        deny(exchange, ns_r_nxdomain, denial);
    return !denial || found->count > 0;
}

static void on_zone(void *context, enum zone zone)
{
    AUTO_FREE struct pending *pending = context;
    const struct exchange *exchange = &pending->exchange;

    if (zone == ZONE_PRIVATE)
        deny(exchange, ns_r_nxdomain, "its zone is not public");
    else if (zone == ZONE_UNKNOWN)
        deny(exchange, ns_r_servfail, "the resolver cannot tell whether its zone is public");
    else if (is_still_allowed(exchange, &pending->found))
        answer_with_records(exchange, &pending->found);
}

static void await_zone(const struct exchange *exchange, const struct found *found)
{
    struct pending *pending = malloc(sizeof *pending + found->size);

    if (!pending) {
        deny(exchange, ns_r_servfail, "out of memory");
        return;
    }
    pending->exchange = *exchange;
    pending->found = *found;
    pending->found.message = memcpy(pending->message, found->message, found->size);
    zone_judge(gateway, found->owner, on_zone, pending);
}

/* Addresses are checked one by one. The guest gets any other record, or learns that a name exists
 * without one, only if the name's zone is open to it. */
static void on_found(void *context, struct found *found)
{
    AUTO_FREE struct exchange *exchange = context;

    gateway_spend(gateway, found->size);
    if (!is_still_allowed(exchange, found))
        return;
    if (found->code == ns_r_noerror && found->count == 0) {
        await_zone(exchange, found);
    } else {
        log_lookup(exchange, found);
        answer_with(exchange, found);
    }
}

static void on_localhost(void *exchange, struct found *found)
{
    answer_with(exchange, found);
}

static void serve(struct exchange exchange, const uint8_t *data, size_t size)
{
    const struct question *question = &exchange.question;
    int code = question_read(&exchange.question, data, size);
    struct exchange *kept;

    if (code != ns_r_noerror) {
        if (code > 0)
            deny(&exchange, code, "it asks for no host name");
        return;
    }
    if (name_is_a_guests(question->name)) {
        answer_with(&exchange, &(struct found){ns_r_noerror, .addresses = {GUEST_ADDRESS},
                                               .count = question->type == ns_t_a});
        return;
    }
    if (name_is_within(question->name, "localhost")) {
        resolver_ask(question->name, question->type, on_localhost, &exchange);
        return;
    }

    const char *denial = why_denied(question->name);
    if (!denial && gateway_is_over_quota(gateway))
        denial = "the quota is used up";

    /* Programs ask for A and AAAA records together, so only the denial of the A query is logged. */
    if (denial && question->type != ns_t_aaaa) {
        deny(&exchange, ns_r_nxdomain, denial);
    } else if (denial || !reply_knows_type(question->type)) {
        answer_with(&exchange, &(struct found){denial ? ns_r_nxdomain : ns_r_noerror});
    } else if (!gateway_borrow(gateway, question->size) || !(kept = malloc(sizeof *kept))) {
        deny(&exchange, ns_r_servfail, "the rate is used up");
    } else {
        *kept = exchange;
        resolver_ask(question->name, question->type, on_found, kept);
    }
}

static void on_datagram(struct watch *watch, uint32_t events)
{
    struct exchange exchange = {0};
    uint8_t query[QUERY_MAX];
    ssize_t size = recvfrom(watch->fd, query, sizeof query, 0, (struct sockaddr *)&exchange.peer,
                            &(socklen_t){sizeof exchange.peer});

    (void)events;
    if (size > 0)
        serve(exchange, query, (size_t)size);
}

static size_t framed_size(const struct client *client)
{
    return LENGTH_SIZE +
           (client->size < LENGTH_SIZE ? 0 : (size_t)client->input[0] << 8 | client->input[1]);
}

static void on_client(struct watch *watch, uint32_t events)
{
    struct client *client = CONTAINER_OF(watch, struct client, socket);
    ssize_t count =
        recv(watch->fd, client->input + client->size, framed_size(client) - client->size, 0);

    (void)events;
    client->size += (size_t)MAX(count, 0);
    if (count == 0 || (count < 0 && errno != EAGAIN) ||
        framed_size(client) > sizeof client->input) {
        loop_drop(&gateway->loop, watch);
    } else if (client->size == framed_size(client)) {
        size_t size = client->size - LENGTH_SIZE;

        client->size = 0;
        serve((struct exchange){.client = client, .serial = client->serial},
              client->input + LENGTH_SIZE, size);
    }
}

static void on_listener(struct watch *watch, uint32_t events)
{
    int fd = loop_accept(&gateway->loop, watch);
    struct client *client = &clients[client_count % DNS_CLIENTS_MAX];

    (void)events;
    if (fd < 0)
        return;
    if (client->socket.events)
        loop_drop(&gateway->loop, &client->socket);
    *client = (struct client){{fd, on_client}, ++client_count};
    if (loop_watch(&gateway->loop, &client->socket, EPOLLIN) < 0)
        close(fd);
}

int dns_open(struct gateway *owner, int udp, int tcp, struct error *err)
{
    gateway = owner;
    datagrams = (struct watch){udp, on_datagram};
    listener = (struct watch){tcp, on_listener};
    if (loop_watch(&gateway->loop, &datagrams, EPOLLIN) < 0 ||
        loop_watch(&gateway->loop, &listener, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the DNS ports");
    return 0;
}
