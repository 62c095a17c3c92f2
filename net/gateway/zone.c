#include "net/gateway/zone.h"

#include <string.h>

#include "base/text.h"
#include "net/gateway/names.h"
#include "net/gateway/resolver.h"

struct inquiry {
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

static void conclude(struct inquiry *inquiry, enum zone zone)
{
    inquiry->report(inquiry->context, zone);
    free(inquiry);
}

static bool has_failed(struct inquiry *inquiry, const struct found *found)
{
    gateway_spend(inquiry->gateway, found->size);
    return found->code != ns_r_noerror && found->code != ns_r_nxdomain;
}

/* Returns true if a name server at `address` counts as open. Clouds give private zones name servers
 * with public addresses. So if the queried name or the server's name looks private, the address
 * must be a private one that a rule allows. */
static bool is_open(const struct inquiry *inquiry, uint32_t address)
{
    enum standing standing = gateway_judge(inquiry->gateway, address, 0)->standing;

    if (name_is_private(inquiry->name) || name_is_private(inquiry->servers[inquiry->servers_left]))
        return standing == STANDING_LISTED && policy_is_private((struct range){address, 32});
    return standing != STANDING_DENIED;
}

static void on_server(void *context, struct found *found);

static void ask_next_server(struct inquiry *inquiry)
{
    if (inquiry->servers_left == 0)
        conclude(inquiry, inquiry->verdict);
    else
        resolver_ask(inquiry->servers[--inquiry->servers_left], ns_t_a, on_server, inquiry);
}

static void on_server(void *context, struct found *found)
{
    struct inquiry *inquiry = context;

    if (has_failed(inquiry, found) && inquiry->verdict != ZONE_OPEN)
        inquiry->verdict = ZONE_UNKNOWN;
    for (size_t i = 0; i < found->count; i++) {
        if (!is_open(inquiry, found->addresses[i])) {
            conclude(inquiry, ZONE_PRIVATE);
            return;
        }
        inquiry->verdict = ZONE_OPEN;
    }
    ask_next_server(inquiry);
}

static void on_servers(void *context, struct found *found)
{
    struct inquiry *inquiry = context;
    struct reply_cursor cursor = {0};
    struct record record;

    inquiry->verdict = has_failed(inquiry, found) ? ZONE_UNKNOWN : ZONE_PRIVATE;
    while (!found->aliases[0] && inquiry->servers_left < ZONE_SERVERS_MAX &&
           reply_next(found, &cursor, &record))
        text_copy(inquiry->servers[inquiry->servers_left++], HOST_NAME_SIZE, record.target);
    ask_next_server(inquiry);
}

/* An SOA query for an alias returns the record of the alias's target. The alias itself is in the
 * zone of its parent name, so the search continues there. */
static void on_start_of_authority(void *context, struct found *found)
{
    struct inquiry *inquiry = context;
    const char *dot = strchr(inquiry->asked, '.');
    char zone[HOST_NAME_SIZE];

    if (has_failed(inquiry, found)) {
        conclude(inquiry, ZONE_UNKNOWN);
    } else if (found->aliases[0] && dot && inquiry->climbs++ < ZONE_CLIMBS_MAX) {
        inquiry->asked = dot + 1;
        resolver_ask(inquiry->asked, ns_t_soa, on_start_of_authority, inquiry);
    } else if (!found->aliases[0] && found->code == ns_r_noerror && reply_zone(found, zone)) {
        resolver_ask(zone, ns_t_ns, on_servers, inquiry);
    } else {
        conclude(inquiry, ZONE_PRIVATE);
    }
}

void zone_judge(struct gateway *gateway, const char *name, zone_fn *report, void *context)
{
    struct inquiry *inquiry = malloc(sizeof *inquiry);

    if (!inquiry) {
        report(context, ZONE_UNKNOWN);
        return;
    }
    *inquiry = (struct inquiry){gateway, report, context, .asked = inquiry->name};
    text_copy(inquiry->name, sizeof inquiry->name, name);
    resolver_ask(name, ns_t_soa, on_start_of_authority, inquiry);
}
