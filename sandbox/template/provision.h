/* Setting up a guest: between its boot and its bake, after a create, and after a cold boot. */
#pragma once

#include "sandbox/sandbox.h"
#include "store/template.h"

/* Waits for the agent, carries out the recipe, and leaves the guest warmed up and idle. */
int provision(dayfly_sandbox *guest, const struct template *template,
              const struct progress *progress, struct error *err);

/* Runs the start command that the bake deferred, in a new sandbox that has been woken, and waits
 * until it is ready. `progress` receives only the output that explains a failure. */
int provision_fresh(dayfly_sandbox *guest, const struct template *template,
                    const struct progress *progress, struct error *err);

/* Waits for the agent of a guest that is booting, and gives it the time and a host name. */
int provision_await_agent(dayfly_sandbox *guest, struct error *err);

/* After a cold boot, restores the environment that the bake gave the guest, and starts its programs
 * unless `bare` is set. If the disk has no boot settings, they come from `template`, which may be
 * NULL. A step that fails is only reported as progress, because the user must still be able to
 * reach the sandbox's files. */
int provision_cold_boot(dayfly_sandbox *guest, const struct template *template, bool bare,
                        const struct progress *progress, struct error *err);

/* Runs the template's warm commands. One that fails is only reported, because a recipe may inherit
 * it and yet remove its program. */
int provision_warm(dayfly_sandbox *guest, const struct template *template,
                   const struct progress *progress, struct error *err);
