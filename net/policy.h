/* An egress policy, and what it says of a name or an address. The gateway asks it, and the
 * sandbox's nftables rules are made from it. docs/network.md is its manual. */
#pragma once

#include "base/json.h"
#include "net/proxy.h"

#define POLICY_RULES_MAX 4096
/* Each is a kernel rule that every packet may pass through. */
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

/* One step of the judgement of an address. The first that matches decides. */
struct address_step {
    struct range range;
    uint16_t port; /* 0 for all */
    enum standing {
        STANDING_DENIED,
        STANDING_LISTED,   /* a rule allows this address */
        STANDING_PUBLIC,   /* it is allowed for being public */
        STANDING_UNLISTED, /* it may be reached under an allowed name */
    } standing;
    const char *reason; /* for a denial */
};

/* A zeroed one can be freed or loaded into. */
struct policy {
    json_t *document;
    unsigned reach;
    struct rules allow, deny;
    struct proxy proxy;
    uint64_t rate, quota; /* 0 for none */
    struct range pool;
    bool has_names;
    struct address_step *steps; /* the last matches everything */
    size_t step_count;
};

/* The document's keys: mode, allow, deny, proxy, rate, quota and pool. Each may be absent. After
 * a failure the policy is as it was. */
int policy_load(struct policy *policy, json_t *document, struct error *err);
void policy_free(struct policy *policy);

/* A "mode" in `change` replaces the rules that allow. Denials stay, but for those that its list
 * "remove_deny" names, or all of them if its "clear_deny" is true; then its "deny" adds to them.
 * Other keys replace their own value. The caller owns the result, which is NULL if a denial that is
 * to be removed is not there. */
json_t *policy_amend(json_t *document, json_t *change, struct error *err);

/* True if it lies inside one of the ranges that only a rule of their own opens. */
bool policy_is_private(struct range range);

/* True if only the gateway can enforce it, so that all TCP must be relayed. */
bool policy_needs_relay(const struct policy *policy);

/* True if the kernel may route UDP and ICMP to an address of that standing. */
bool policy_routes_datagrams(const struct policy *policy, enum standing standing);

/* A `port` of 0 asks whether any port is open. */
const struct address_step *policy_judge_address(const struct policy *policy, uint32_t address,
                                                uint16_t port);
bool policy_denies_name(const struct policy *policy, const char *name, uint16_t port);
bool policy_allows_name(const struct policy *policy, const char *name, uint16_t port);

/* A document in a sealed file in memory, which is how one process gives it to another. */
int policy_pack(json_t *document, struct error *err);
json_t *policy_unpack(int fd, struct error *err);

/* Gives the document this host's address pool: the one that DAYFLY_NETWORK names, or else the one
 * that it has, or else the default. */
void policy_choose_pool(json_t *document);
