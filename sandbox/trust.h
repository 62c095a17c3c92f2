/* Makes a guest trust the authority that vouches for its secrets' hosts. */
#pragma once

#include "sandbox/sandbox.h"

/* Installs the authority's certificate and the secrets' placeholders in the guest. It does nothing
 * for a sandbox without secrets, and changes nothing in a guest that has them already. */
int trust_install(dayfly_sandbox *sandbox, struct error *err);
