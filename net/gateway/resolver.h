/* Queries the host's resolvers through c-ares, and remembers which name resolved to which
 * address. */
#pragma once

#include "net/gateway/gateway.h"
#include "net/gateway/reply.h"

#define LOOKUPS_MAX 128

typedef void found_fn(void *context, struct found *found);

/* `servers` is a list such as "192.0.2.1,::1". Call this before installing the seccomp filter. */
int resolver_open(struct gateway *owner, const char *servers, struct error *err);

/* Looks up a name, and calls `report` exactly once, possibly before this returns. "localhost" and
 * the names below it are never sent to a resolver (RFC 6761), and are always reported
 * immediately. */
void resolver_ask(const char *name, uint16_t type, found_fn *report, void *context);

/* Handles timeouts, and returns the time at which to call it again. */
int64_t resolver_tick(void);

/* Removes from `found` the addresses that the policy denies on `port`, or all addresses if it
 * denies one of the aliases. The rest are remembered under `name`. Returns the reason for the last
 * removal, or NULL. */
const char *resolver_screen(struct found *found, const char *name, uint16_t port);

struct resolution {
    char name[HOST_NAME_SIZE];
    char aliases[]; /* as in `struct found` */
};

/* Iterates over the names that the gateway has resolved to `address`, and returns NULL at the end.
 * Set `*position` to 0 before the first call. */
const struct resolution *resolver_next(uint32_t address, size_t *position);
