/* Tells a public zone from one that only the host's resolvers know, by where its name servers are.
 */
#pragma once

#include "net/gateway/gateway.h"

/* How many of a zone's servers are looked up, and how many aliases may lie above a name. */
#define ZONE_SERVERS_MAX 4
#define ZONE_CLIMBS_MAX 4

enum zone {
    ZONE_OPEN, /* it has servers, and none is at an address that the policy denies */
    ZONE_PRIVATE,
    ZONE_UNKNOWN, /* a lookup failed */
};

typedef void zone_fn(void *context, enum zone zone);

/* Judges the zone that `name` lies in. `report` is called exactly once, perhaps before this
 * returns. It looks up only `name`, names above it, and the zone's servers. */
void zone_judge(struct gateway *gateway, const char *name, zone_fn *report, void *context);
