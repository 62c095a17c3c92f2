/* IPv4 addresses and ranges in host byte order, and the fixed addresses of a sandbox's network. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "base/macros.h"

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (b) << 16 | (c) << 8 | (d))

/* Every guest is baked with these addresses. They come from a range that is reserved for
 * benchmarks, so they do not shadow any real network that a rule could allow. */
#define ROUTER_ADDRESS IPV4(198, 18, 0, 1) /* also the guest's DNS resolver */
#define GUEST_ADDRESS IPV4(198, 18, 0, 2)
#define LINK_PREFIX 30
#define ROUTER_MAC "02:df:00:00:00:01"
#define GUEST_MAC "02:df:00:00:00:02"
/* A guest's host name is this prefix, followed by eight hexadecimal digits that are chosen for each
 * sandbox. */
#define GUEST_NAME_PREFIX "dayfly-"

#define DNS_PORT 53
/* The gateway's relay listens on this port, and nftables redirects relayed connections to it. */
#define RELAY_PORT 3129

/* The address pool is a /16. Each sandbox gets one /30 of it, called a slot. */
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

/* These parse an address, which is four decimal numbers with no leading zeros. A range may also
 * have a "/prefix". They return false if the text is invalid. */
bool address_parse(const char *text, uint32_t *address);
bool range_parse(const char *text, struct range *range);

struct address_text {
    char text[sizeof "255.255.255.255"];
};

struct address_text address_format(uint32_t address);
