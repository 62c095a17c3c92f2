/* IPv4 addresses, in the host's byte order, and the few that are fixed. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/macros.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

/* Every guest is baked with these. They are from a range that is set aside for benchmarks, so
 * they hide no network that a rule could open. */
#define ROUTER_ADDRESS IPV4(198, 18, 0, 1) /* also its resolver */
#define GUEST_ADDRESS IPV4(198, 18, 0, 2)
#define LINK_PREFIX 30
#define ROUTER_MAC "02:df:00:00:00:01"
#define GUEST_MAC "02:df:00:00:00:02"
/* A guest's host name is this, and eight hexadecimal digits that are chosen for each. */
#define GUEST_NAME_PREFIX "dayfly-"

#define DNS_PORT 53
/* Relayed connections are redirected here. */
#define RELAY_PORT 3129

/* A /16, cut into a /30 for each sandbox. */
#define DEFAULT_POOL "198.19.0.0/16"
#define POOL_PREFIX 16
#define SLOT_COUNT (1U << (LINK_PREFIX - POOL_PREFIX))

struct range {
    uint32_t address;
    unsigned prefix;
};

static inline uint32_t range_mask(struct range range)
{
    return range.prefix ? UINT32_MAX << (32 - range.prefix) : 0;
}

static inline bool range_has(struct range range, uint32_t address)
{
    return (address & range_mask(range)) == range.address;
}

static inline struct sockaddr_in address_socket(uint32_t address, uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(address)}};
}

/* Four decimal numbers with no leading zeros, and for a range an optional "/prefix". */
bool address_parse(const char *text, uint32_t *address);
bool range_parse(const char *text, struct range *range);

struct address_text {
    char text[sizeof "255.255.255.255"];
};

struct address_text address_format(uint32_t address);
