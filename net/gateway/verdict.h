/* Whether a relayed connection may go on. Each function returns why not, or NULL. */
#pragma once

#include "net/gateway/gateway.h"

struct target {
    uint32_t address;
    uint16_t port;
    char name[HOST_NAME_SIZE]; /* that it goes by; may be empty */
};

/* True if nothing may be connected until the guest has named a host. */
bool verdict_needs_hello(const struct gateway *gateway, const struct target *target);

/* For a connection whose guest has named nothing. It may find the target a name: one that we
 * resolved to that address. */
const char *verdict_on_address(struct gateway *gateway, struct target *target);

/* For a target with its name, which is only a claim until verdict_trusts_address holds. */
const char *verdict_on_name(struct gateway *gateway, const struct target *target);

/* True if the name may be an alias of a denied one, and only a lookup can tell. */
bool verdict_needs_aliases(struct gateway *gateway, const struct target *target);

/* True if the address is allowed in itself, or is one that we resolved the name to. */
bool verdict_trusts_address(struct gateway *gateway, const struct target *target);
