/* Removes secrets from a snapshot that leaves this host, and unsafe settings from one that arrives.
 * Each function tells the user what it has removed. */
#pragma once

#include "sandbox/api.h"
#include "store/stored.h"

/* Removes the secrets, and the login in the proxy's URL. It also zeroes the secret digits of the
 * source's id, but does not report that, because it happens to every snapshot. */
int sanitize_outgoing(struct manifest *manifest, const struct progress *progress,
                      struct error *err);

/* Removes the rules that allow private addresses or names, the proxy, the secrets and the service's
 * labels. A snapshot that loses its proxy gets no egress, unless `change` sets a proxy or a mode.
 * `change` is the policy change that the caller will apply afterwards, and may be NULL. Returns 1
 * if the manifest has changed. */
int sanitize_incoming(struct manifest *manifest, json_t *change, const struct progress *progress,
                      struct error *err);

/* Does to a policy what sanitize_incoming does to a snapshot's. */
int sanitize_policy(json_t *document, json_t *change, const struct progress *progress,
                    struct error *err);

/* Fails if a snapshot of that name would belong to one of the service's API keys. */
int sanitize_check_name(const char *name, struct error *err);
