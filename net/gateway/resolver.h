/* Asks the host's resolvers, through c-ares, and remembers which name gave which address. */
#pragma once

#include "net/gateway/gateway.h"
#include "net/gateway/reply.h"

#define LOOKUPS_MAX 128

typedef void found_fn(void *context, struct found *found);

/* `servers` is a list such as "192.0.2.1,::1". Before the seccomp filter goes on. */
int resolver_open(struct gateway *owner, const char *servers, struct error *err);

/* `report` is called exactly once, perhaps before this returns. No resolver is asked for localhost
 * or a name below it (RFC 6761), and those are always reported at once. */
void resolver_ask(const char *name, uint16_t type, found_fn *report, void *context);

/* Deals with time-outs, and returns when to call it again. */
int64_t resolver_tick(void);

/* Drops from `found` the addresses that the policy denies on `port`, or all if it denies an alias,
 * and remembers the rest under `name`. Returns why the last was dropped, or NULL. */
const char *resolver_screen(struct found *found, const char *name, uint16_t port);

struct resolution {
    char name[HOST_NAME_SIZE];
    char aliases[]; /* as in `struct found` */
};

/* The names that we have resolved to `address`, one for each call. Start `*position` at 0. */
const struct resolution *resolver_next(uint32_t address, size_t *position);
