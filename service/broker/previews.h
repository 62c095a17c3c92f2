/* A signed preview is a URL that opens one port of one sandbox without revealing its id.
 *
 * The SDKs also sign these URLs, without making a request. A token is therefore computed from what
 * the sandbox's owner knows: the API key, the id and the port's generation. docs/formats.md
 * describes how. Only a revocation stores anything: it gives a port, or all ports, a new
 * generation. */
#pragma once

#include "service/broker/call.h"

/* The number of ports that can be revoked one by one, before all must be revoked at once. */
#define REVOKED_PORTS_MAX 256

/* Finds the sandbox on this host for which the ticket is currently valid. */
bool previews_find(const char *ticket, struct sandbox_id *id);

/* Checks a ticket against a sandbox and its owner's key. Returns the ticket's port, or 0 if the
 * ticket is invalid, expired or revoked. */
uint16_t previews_check(const char *ticket, const char *id, const char *key_id);

/* True if a preview by the sandbox's id also needs its traffic token. */
bool previews_are_private(const struct dayfly_info *info);
/* Applies the sandbox's settings to a call of OP_PREVIEW, before anything wakes the sandbox. */
int previews_admit(struct call *call);

/* The field "signed_previews" of a sandbox's description. */
json_t *previews_describe(const char *id);
/* The field "preview_url" of a sandbox's description. */
json_t *previews_describe_by_id(const char *id);

/* Removes what is stored for a sandbox that has ended. */
void previews_forget(const char *id);
