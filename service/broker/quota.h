/* Enforces a key's quotas of sandboxes, memory and storage, summed over all nodes that answer.
 *
 * A call claims what it is about to add, and the claim counts until usage_release. The decision
 * uses the figures in shared memory. The host's sandboxes are listed again only before a
 * refusal. */
#pragma once

#include "service/broker/call.h"

/* Fails with FAULT_QUOTA if the key has no room for `price`, or is over its storage quota. */
int quota_claim(struct call *call, struct amounts price);
/* Counts the price's bytes against the key until the store is next measured. Call it once the call
 * has written its layer. */
void quota_charge(const struct call *call, struct amounts price);

/* Computes the most that a fork of the call's sandbox can cost. If `children` is 0, it computes the
 * cost of a snapshot. */
int quota_price_copy(struct call *call, uint64_t children, struct amounts *price);

/* Makes room for the call's sandbox to wake, in the key's quotas and on the host. A key that has
 * nothing else awake may wake a sandbox of any size. */
int quota_admit_wake(struct call *call);

/* Fails with FAULT_QUOTA if a disk of that size is larger than all the key may store. */
int quota_admit_disk(const struct call *call, uint64_t disk_mib);

/* These implement a placement's `claim`. A single host claims in one step, and a node of a cluster
 * also asks the other nodes. */
int quota_claim_alone(struct call *call, const struct claim *claim);
int quota_claim_among_nodes(struct call *call, const struct claim *claim);

/* Sums the bytes that the call's key has in the stores of all nodes. If `fresh` is set, each node
 * measures its store first. */
int quota_count_storage(struct call *call, bool fresh, uint64_t *bytes);
/* Sets last_error() to a refusal for lack of storage quota, and returns -1. */
int quota_refuse_storage(const struct key *key, uint64_t used, uint64_t wanted);
