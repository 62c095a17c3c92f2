#include "net/gateway/resolver.h"

#include <ares.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "net/gateway/names.h"

/* c-ares 1.31 and later caches answers unless the cache's lifetime is set to 0, and a guest could
 * fill the gateway's memory with them. Older releases lack the option. */
#ifndef ARES_OPT_QUERY_CACHE
#define ARES_OPT_QUERY_CACHE 0
#endif

#define TIMEOUT_MS 2000
#define TRIES 2
#define SOCKETS_MAX 16
#define REMEMBERED_MAX 4096
#define LOCALHOST_TTL 3600

struct lookup {
    uint16_t type;
    found_fn *report;
    void *context;
    char name[HOST_NAME_SIZE];
};

static struct gateway *gateway;
static ares_channel channel;
static struct watch sockets[SOCKETS_MAX];
static unsigned lookups;

/* A ring buffer of past lookups. Programs use an address far longer than its TTL, so an entry does
 * not expire, and lasts until a newer one overwrites it. */
static uint32_t remembered_addresses[REMEMBERED_MAX];
static struct resolution *remembered[REMEMBERED_MAX];
static size_t remembered_count;

static void on_socket(struct watch *watch, uint32_t events)
{
    ares_process_fd(channel, events & ~(uint32_t)EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
}

static void on_interest(void *context, ares_socket_t fd, int readable, int writable)
{
    struct watch *watch = NULL;

    (void)context;
    for (struct watch *one = sockets; one < sockets + SOCKETS_MAX; one++) {
        if (one->events ? one->fd == fd : !watch)
            watch = one;
    }
    if (watch) {
        *watch = (struct watch){fd, on_socket, watch->events};
        loop_watch(&gateway->loop, watch, (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0));
    }
}

/* ARES_FLAG_STAYOPEN makes all queries share one socket, so that they do not fill the host's
 * conntrack table. */
int resolver_open(struct gateway *owner, const char *servers, struct error *err)
{
    struct ares_options options = {
        .flags = ARES_FLAG_STAYOPEN | ARES_FLAG_NOALIASES,
        .timeout = TIMEOUT_MS,
        .tries = TRIES,
        .sock_state_cb = on_interest,
    };
    int status = ares_init_options(&channel, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
                                       ARES_OPT_SOCK_STATE_CB | ARES_OPT_QUERY_CACHE);

    gateway = owner;
    if (status == ARES_SUCCESS)
        status = ares_set_servers_ports_csv(channel, servers);
    if (status != ARES_SUCCESS)
        return error_set(err, EINVAL, "cannot use the resolvers %s: %s", servers,
                         ares_strerror(status));
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): c-ares fixes the signature. */
static void on_answer(void *context, int status, int timeouts, unsigned char *message, int size)
{
    AUTO_FREE struct lookup *lookup = context;
    struct found found = {ns_r_servfail};

    (void)timeouts;
    if (status == ARES_SUCCESS)
        reply_read(&found, lookup->name, lookup->type, message, (size_t)size);
    lookups--;
    lookup->report(lookup->context, &found);
}

/* The gateway chooses the query's id itself, because c-ares seeds its ids from /dev/urandom, which
 * the jail lacks. */
static void forward(const char *name, uint16_t type, found_fn *report, void *context)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    unsigned char *query;
    uint16_t id;
    int size;

    if (!lookup || lookups == LOOKUPS_MAX || io_random(&id, sizeof id) < 0 ||
        ares_create_query(name, ns_c_in, type, id, true, &query, &size, 0) != ARES_SUCCESS) {
        free(lookup);
        report(context, &(struct found){ns_r_servfail});
        return;
    }
    *lookup = (struct lookup){type, report, context};
    text_copy(lookup->name, sizeof lookup->name, name);
    lookups++;
    ares_send(channel, query, size, on_answer, lookup);
    ares_free_string(query);
}

void resolver_ask(const char *name, uint16_t type, found_fn *report, void *context)
{
    if (name_is_within(name, "localhost"))
        report(context, &(struct found){.addresses = {INADDR_LOOPBACK},
                                        .count = type == ns_t_a,
                                        .ttl = LOCALHOST_TTL});
    else
        forward(name, type, report, context);
}

int64_t resolver_tick(void)
{
    struct timeval left;

    if (lookups > 0)
        ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    if (!ares_timeout(channel, NULL, &left))
        return NEVER;
    return clock_now() + left.tv_sec * NS_PER_SECOND + left.tv_usec * 1000;
}

const struct resolution *resolver_next(uint32_t address, size_t *position)
{
    for (; *position < MIN(remembered_count, REMEMBERED_MAX); ++*position) {
        if (remembered_addresses[*position] == address)
            return remembered[(*position)++];
    }
    return NULL;
}

/* Returns the index of the entry that already has this address and name, or else of the oldest
 * entry. */
static size_t place_for(uint32_t address, const char *name)
{
    size_t position = 0;

    for (const struct resolution *known; (known = resolver_next(address, &position));) {
        if (strcmp(known->name, name) == 0)
            return position - 1;
    }
    return remembered_count++ % REMEMBERED_MAX;
}

static bool remember(uint32_t address, const char *name, const char *aliases)
{
    size_t length = 0;

    while (aliases[length])
        length += strlen(aliases + length) + 1;

    struct resolution *resolution = malloc(sizeof *resolution + length + 1);
    if (!resolution)
        return false;
    text_copy(resolution->name, sizeof resolution->name, name);
    memcpy(resolution->aliases, aliases, length + 1);

    size_t place = place_for(address, name);
    free(remembered[place]);
    remembered[place] = resolution;
    remembered_addresses[place] = address;
    return true;
}

const char *resolver_screen(struct found *found, const char *name, uint16_t port)
{
    const char *denial = aliases_why_closed(gateway, found->aliases, port);
    size_t count = denial ? 0 : found->count;

    found->count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct address_step *step = gateway_judge(gateway, found->addresses[i], port);

        if (step->standing == STANDING_DENIED)
            denial = step->reason;
        else if (!remember(found->addresses[i], name, found->aliases))
            denial = "out of memory";
        else
            found->addresses[found->count++] = found->addresses[i];
    }
    return denial;
}
