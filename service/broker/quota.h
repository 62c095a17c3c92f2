/* A key's quotas of sandboxes, memory and storage, over all nodes that answer.
 *
 * A call claims what it is about to add, and the claim counts until usage_release. The figures in
 * shared memory decide, and the host's sandboxes are listed only before a refusal. */
#pragma once

#include "service/broker/call.h"

/* Fails with FAULT_QUOTA if the key has no room for `price`, or is over its storage quota. */
int quota_claim(struct call *call, struct amounts price);
/* Once the call has written its layer: counts the price's bytes until they have been measured. */
void quota_charge(const struct call *call, struct amounts price);

/* The most that a fork of the call's sandbox can cost, or with no children a snapshot of it. */
int quota_price_copy(struct call *call, uint64_t children, struct amounts *price);

/* Makes room for the call's sandbox to wake, in the key's quotas and on the host. A key that has
 * nothing else awake may wake a sandbox of any size. */
int quota_admit_wake(struct call *call);

/* The two ways in which a placement claims: in one step, or by agreement with the other nodes. */
int quota_claim_alone(struct call *call, const struct claim *claim);
int quota_claim_among_nodes(struct call *call, const struct claim *claim);

/* What the call's key has in the stores of all nodes. */
int quota_count_storage(struct call *call, bool fresh, uint64_t *bytes);
/* Always -1. */
int quota_refuse_storage(const struct key *key, uint64_t used, uint64_t wanted);
