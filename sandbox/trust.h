/* Makes a guest trust the authority that vouches for its secrets' hosts. */
#pragma once

#include "sandbox/sandbox.h"

/* Installs the authority's certificate and the secrets' placeholders in the guest. It does nothing
 * for a sandbox without secrets, and changes nothing in a guest that has them already. */
int trust_install(dayfly_sandbox *sandbox, struct error *err);

/* Returns 1 if the guest has been given an authority, and 0 if not. */
int trust_is_installed(dayfly_sandbox *sandbox);

/* True for a path in the guest that trust_install can change. */
bool trust_may_edit(const char *path);
