/* Signed previews: URLs that each open one port of one sandbox, and do not give its id away.
 *
 * The SDKs sign them too, with no request, so a token follows from what the sandbox's owner knows:
 * the API key, the id and the port's generation. docs/formats.md has the recipe. Only a revocation
 * stores anything: it gives a port, or all ports, a new generation. */
#pragma once

#include "service/broker/call.h"

/* That are revoked one by one, between two revocations of all. */
#define REVOKED_PORTS_MAX 256

/* Finds the sandbox on this host that the ticket opens now. */
bool previews_find(const char *ticket, struct sandbox_id *id);

/* Checks a ticket against a sandbox and its owner. Returns the port, or 0 if it opens none now. */
uint16_t previews_check(const char *ticket, const char *id, const char *key_id);

/* The field "signed_previews" of a sandbox's description. */
json_t *previews_describe(const char *id);
/* The field "preview_url" of a sandbox's description. */
json_t *previews_describe_by_id(const char *id);

/* Removes what is stored for a sandbox that has ended. */
void previews_forget(const char *id);
