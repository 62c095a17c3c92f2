/* Asks the host's resolvers, through c-ares, and remembers which name gave which address. */
#pragma once

#include "net/gateway/gateway.h"
#include "net/gateway/question.h"

#define LOOKUPS_MAX 128

struct found {
    int code;               /* ns_r_noerror and its kin */
    const uint8_t *message; /* the resolver's whole answer, or NULL */
    size_t size;
    uint32_t addresses[ANSWER_ADDRESSES_MAX]; /* for ns_t_a; not yet judged */
    size_t count;
    uint32_t ttl;
};

typedef void found_fn(void *context, struct found *found);

/* `servers` is a list such as "192.0.2.1,::1". Before the seccomp filter goes on. */
int resolver_open(struct gateway *owner, const char *servers, struct error *err);

/* `report` is called exactly once, perhaps before this returns. */
void resolver_ask(const char *name, uint16_t type, found_fn *report, void *context);

/* Deals with time-outs, and returns when to call it again. */
int64_t resolver_tick(void);

/* Drops from `found` the addresses that the policy denies on `port`, and remembers the rest under
 * `name`. Returns why the last was dropped, or NULL. */
const char *resolver_screen(struct found *found, const char *name, uint16_t port);

/* The names that we have resolved to `address`, one for each call. Start `*position` at 0. */
const char *resolver_next_name(uint32_t address, size_t *position);
