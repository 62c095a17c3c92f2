/* What a snapshot loses when it leaves this host, and when it comes from another. Each function
 * tells the user what it has taken out. */
#pragma once

#include "sandbox/api.h"
#include "store/stored.h"

/* Takes the user and the password out of the proxy's URL. It also zeroes the secret digits of the
 * source's id, which it does for every snapshot and so does not mention. */
int sanitize_outgoing(struct manifest *manifest, const struct progress *progress,
                      struct error *err);

/* Takes out the rules that open private addresses or names, the proxy, and the service's labels.
 * Without its proxy a snapshot gets no egress, unless `change` names a proxy or a mode. That is
 * what the caller is about to amend the policy with, and may be NULL. Returns 1 if the manifest has
 * changed. */
int sanitize_incoming(struct manifest *manifest, json_t *change, const struct progress *progress,
                      struct error *err);

/* Fails if a snapshot of that name would belong to one of the service's API keys. */
int sanitize_check_name(const char *name, struct error *err);
