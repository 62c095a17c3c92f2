/* The defaults of a sandbox's commands and files. The agent keeps them, in its memory and on the
 * guest's disk, so every copy of the sandbox has them too. */
#pragma once

#include "base/file.h"
#include "sandbox/sandbox.h"

/* Makes the request that changes these defaults. Any of the three may be NULL, and if all are, the
 * request stays empty. */
int guest_defaults_compose(struct blob *request, const char *user, const char *cwd,
                           const char *const *env, struct error *err);

/* Sends the request, unless it is empty. */
int guest_defaults_send(dayfly_sandbox *sandbox, const struct blob *request, struct error *err);
