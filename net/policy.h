/* An egress policy, and how it judges a name or an address. The gateway queries the policy, and the
 * sandbox's nftables rules are generated from it. docs/network.md describes it for users. */
#pragma once

#include "base/json.h"
#include "net/proxy.h"

#define POLICY_RULES_MAX 4096
/* Address rules have a lower limit, because each becomes a kernel rule that every packet may have
 * to pass through. */
#define POLICY_ADDRESS_RULES_MAX 256
#define POLICY_SIZE_MAX (4 * MIB)

#define CONNECTIONS_MAX 1024

enum reach {
    REACH_PUBLIC,
    REACH_NONE,
    REACH_ALLOWED, /* only what a rule allows */
};

struct rules {
    struct rule *each;
    size_t count;
};

/* One step in the list that decides whether an address is allowed. The first match wins. */
struct address_step {
    struct range range;
    uint16_t port; /* 0 matches all ports */
    enum standing {
        STANDING_DENIED,
        STANDING_LISTED,   /* a rule allows this address */
        STANDING_PUBLIC,   /* the address is allowed because it is public */
        STANDING_UNLISTED, /* the address is reachable only through an allowed name */
    } standing;
    const char *reason; /* the reason to log if this step leads to a denial */
};

/* A parsed policy. You can pass a zeroed one to policy_load or policy_free. */
struct policy {
    json_t *document;
    unsigned reach;
    struct rules allow, deny;
    struct proxy proxy;
    uint64_t rate, quota; /* 0 means no limit */
    struct range pool;
    bool has_names;
    struct address_step *steps; /* the last step matches every address */
    size_t step_count;
    struct rules bound_tls, bound_plain; /* the hosts of its secrets; see policy_bind */
};

/* Parses `document` into `policy`. Its keys are mode, allow, deny, proxy, rate, quota, pool and
 * secrets, and all are optional. The last is opaque here; see store/grant.h. After a failure,
 * `policy` is unchanged. */
int policy_load(struct policy *policy, json_t *document, struct error *err);
void policy_free(struct policy *policy);

/* Gives a policy that has just been loaded the hosts of its secrets. `bindings` has the lists "tls"
 * and "plain", of rules with ports. */
int policy_bind(struct policy *policy, json_t *bindings, struct error *err);

bool policy_binds(const struct policy *policy, const char *name, uint16_t port, bool is_plain);
bool policy_binds_port(const struct policy *policy, uint16_t port);

/* Returns the lowest bound port above `port`, or 0. All TCP to such a port must be relayed. */
uint16_t policy_next_bound_port(const struct policy *policy, uint16_t port);

/* Returns a copy of `document` with `change` applied. The caller owns the result.
 *
 * If `change` has a "mode", the allow rules are replaced. The deny rules stay, except those listed
 * in "remove_deny", or all of them if "clear_deny" is true. The rules in "deny" are then added. Any
 * other key but "secrets" replaces its old value. Returns NULL if "remove_deny" names a rule that
 * is not there. */
json_t *policy_amend(json_t *document, json_t *change, struct error *err);

/* Returns true if `range` lies inside a private range, which only a rule inside it can open. */
bool policy_is_private(struct range range);

/* Returns true if only the gateway can enforce the policy, so that all TCP must be relayed. */
bool policy_needs_relay(const struct policy *policy);

/* Returns true if the kernel may route UDP and ICMP to an address that has this standing. */
bool policy_routes_datagrams(const struct policy *policy, enum standing standing);

/* These judge an address or a name on `port`. A `port` of 0 asks whether any port is open. */
const struct address_step *policy_judge_address(const struct policy *policy, uint32_t address,
                                                uint16_t port);
bool policy_denies_name(const struct policy *policy, const char *name, uint16_t port);
bool policy_allows_name(const struct policy *policy, const char *name, uint16_t port);

/* Returns true if any allow rule is for a name on `port`. */
bool policy_has_name_for_port(const struct policy *policy, uint16_t port);

/* These write a document to a sealed memfd and read it back, which is how one process passes a
 * policy to another. */
int policy_pack(json_t *document, struct error *err);
json_t *policy_unpack(int fd, struct error *err);

/* Sets the document's address pool to DAYFLY_NETWORK if that is set. Otherwise the document keeps
 * its pool, or gets the default if it has none. */
void policy_choose_pool(json_t *document);
