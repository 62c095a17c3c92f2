/* Decides whether a DNS zone is public or is known only to the host's resolvers, from the addresses
 * of its name servers. */
#pragma once

#include "net/gateway/gateway.h"

/* The most name servers that are looked up for a zone, and the most aliases that the search skips
 * as it climbs from a name to its zone. */
#define ZONE_SERVERS_MAX 4
#define ZONE_CLIMBS_MAX 4

enum zone {
    ZONE_OPEN, /* the zone has name servers, and the policy denies none of their addresses */
    ZONE_PRIVATE,
    ZONE_UNKNOWN, /* a lookup failed */
};

typedef void zone_fn(void *context, enum zone zone);

/* Judges the zone that contains `name`, and calls `report` exactly once, possibly before this
 * returns. It looks up only `name`, the names above it, and the zone's name servers. */
void zone_judge(struct gateway *gateway, const char *name, zone_fn *report, void *context);
