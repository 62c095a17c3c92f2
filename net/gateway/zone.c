#include "net/gateway/zone.h"

#include <string.h>

#include "base/text.h"
#include "net/gateway/names.h"
#include "net/gateway/resolver.h"

struct search {
    struct gateway *gateway;
    zone_fn *report;
    void *context;
    char name[HOST_NAME_SIZE];
    const char *asked; /* the name being queried: `name`, or a name above it */
    unsigned climbs;
    char servers[ZONE_SERVERS_MAX][HOST_NAME_SIZE];
    size_t servers_left;
    enum zone verdict; /* the result, unless one of the remaining servers is private */
};

static void conclude(struct search *search, enum zone zone)
{
    search->report(search->context, zone);
    free(search);
}

static bool has_failed(struct search *search, const struct found *found)
{
    gateway_spend(search->gateway, found->size);
    return found->code != ns_r_noerror && found->code != ns_r_nxdomain;
}

/* Returns true if a name server at `address` counts as open. Clouds give private zones name servers
 * with public addresses. So if the queried name or the server's name looks private, the address
 * must be a private one that a rule allows. */
static bool is_open(const struct search *search, uint32_t address)
{
    enum standing standing = gateway_judge(search->gateway, address, 0)->standing;

    if (name_is_private(search->name) || name_is_private(search->servers[search->servers_left]))
        return standing == STANDING_LISTED && policy_is_private((struct range){address, 32});
    return standing != STANDING_DENIED;
}

static void on_server(void *context, struct found *found);

static void ask_next_server(struct search *search)
{
    if (search->servers_left == 0)
        conclude(search, search->verdict);
    else
        resolver_ask(search->servers[--search->servers_left], ns_t_a, on_server, search);
}

static void on_server(void *context, struct found *found)
{
    struct search *search = context;

    if (has_failed(search, found) && search->verdict != ZONE_OPEN)
        search->verdict = ZONE_UNKNOWN;
    for (size_t i = 0; i < found->count; i++) {
        if (!is_open(search, found->addresses[i])) {
            conclude(search, ZONE_PRIVATE);
            return;
        }
        search->verdict = ZONE_OPEN;
    }
    ask_next_server(search);
}

static void on_servers(void *context, struct found *found)
{
    struct search *search = context;
    struct reply_cursor cursor = {0};
    struct record record;

    search->verdict = has_failed(search, found) ? ZONE_UNKNOWN : ZONE_PRIVATE;
    while (!found->aliases[0] && search->servers_left < ZONE_SERVERS_MAX &&
           reply_next(found, &cursor, &record))
        text_copy(search->servers[search->servers_left++], HOST_NAME_SIZE, record.target);
    ask_next_server(search);
}

/* An SOA query for an alias returns the record of the alias's target. The alias itself is in the
 * zone of its parent name, so the search continues there. */
static void on_start_of_authority(void *context, struct found *found)
{
    struct search *search = context;
    const char *dot = strchr(search->asked, '.');
    char zone[HOST_NAME_SIZE];

    if (has_failed(search, found)) {
        conclude(search, ZONE_UNKNOWN);
    } else if (found->aliases[0] && dot && search->climbs++ < ZONE_CLIMBS_MAX) {
        search->asked = dot + 1;
        resolver_ask(search->asked, ns_t_soa, on_start_of_authority, search);
    } else if (!found->aliases[0] && found->code == ns_r_noerror && reply_zone(found, zone)) {
        resolver_ask(zone, ns_t_ns, on_servers, search);
    } else {
        conclude(search, ZONE_PRIVATE);
    }
}

void zone_judge(struct gateway *gateway, const char *name, zone_fn *report, void *context)
{
    struct search *search = malloc(sizeof *search);

    if (!search) {
        report(context, ZONE_UNKNOWN);
        return;
    }
    *search = (struct search){gateway, report, context, .asked = search->name};
    text_copy(search->name, sizeof search->name, name);
    resolver_ask(name, ns_t_soa, on_start_of_authority, search);
}
