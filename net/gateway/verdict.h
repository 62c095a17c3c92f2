/* Decides whether a relayed connection is allowed. The verdict_on functions return the reason for a
 * denial, or NULL. */
#pragma once

#include "net/gateway/gateway.h"
#include "net/gateway/handoff.h"

struct target {
    uint32_t address;
    uint16_t port;
    char name[HOST_NAME_SIZE]; /* the host name that the connection is for; may be empty */
};

/* The denial of a target that the policy does not mention. */
extern const char verdict_no_rule[];

/* Returns true if the gateway must read the guest's hello before it connects to the target. */
bool verdict_needs_hello(const struct gateway *gateway, const struct target *target);

/* Judges a connection on which the guest has named no host. It may set the target's name to one
 * that the gateway has resolved to that address. */
const char *verdict_on_address(struct gateway *gateway, struct target *target);

/* Judges a target that has a name. The name is only the guest's claim until verdict_trusts_address
 * returns true. */
const char *verdict_on_name(struct gateway *gateway, const struct target *target);

/* Returns true if the target's name may be an alias of a denied name, which only a lookup can
 * show. */
bool verdict_needs_aliases(struct gateway *gateway, const struct target *target);

/* Returns true if the policy allows the address itself, or the gateway has resolved the target's
 * name to it. */
bool verdict_trusts_address(struct gateway *gateway, const struct target *target);

/* Returns true if the gateway has resolved the target's name to its address. */
bool verdict_has_resolved(const struct target *target);

/* Returns true if a connection to that host goes through the interceptor. */
bool verdict_intercepts(struct gateway *gateway, const struct bound_host *host);
