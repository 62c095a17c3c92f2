/* A gateway between a guest, a resolver and a server, all of which the test plays. The linker puts
 * stand-ins in for the kernel and for c-ares, so no packet is ever sent. */
#pragma once

#include <arpa/nameser.h>

#include "net/gateway/gateway.h"

struct zone_record {
    const char *owner;
    uint16_t type;
    const char *text; /* an address, a name or a TXT record's string */
};

/* `records` is what the resolver knows, and ends with a zeroed one. */
void world_start(const char *policy, const struct zone_record *records);
void world_set_policy(const char *policy);
/* Runs the gateway until it has no more work to do. */
void world_settle(void);

/* The names that the resolver was asked for, each between spaces. */
extern char world_queries[4 * KIB];
/* What the gateway has logged since the last call. */
const char *world_log(void);

/* The gateway's answer to the guest. The next call overwrites it. */
ns_msg world_ask(const char *name, uint16_t type);

struct connection {
    int guest;
    int server; /* -1 until the gateway has connected */
};

/* Opens a connection from the guest. The next call overwrites the result. */
struct connection *world_connect(uint32_t address, uint16_t port);
