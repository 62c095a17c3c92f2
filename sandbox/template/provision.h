/* What happens in a template's guest between its boot and its bake. */
#pragma once

#include "sandbox/sandbox.h"
#include "store/template.h"

/* Waits for the agent, carries out the recipe, and leaves the guest warm and quiet. */
int provision(dayfly_sandbox *guest, const struct template *template,
              const struct progress *progress, struct error *err);

/* For a fresh sandbox that has been woken: runs the start command that its bake left out,
 * and waits until it is ready. `progress` hears only what explains a failure. */
int provision_fresh(dayfly_sandbox *guest, const struct template *template,
                    const struct progress *progress, struct error *err);

/* Waits for the agent of a guest that is booting, and gives it the time and a host name. */
int provision_await_agent(dayfly_sandbox *guest, struct error *err);

/* Gives a guest that has booted cold the environment that its bake gave it, and the programs too
 * unless it is `bare`. `template` may be NULL; it speaks for a disk that has no note of those. A
 * step that fails is reported as progress, since the sandbox's files must stay within reach. */
int provision_cold_boot(dayfly_sandbox *guest, const struct template *template, bool bare,
                        const struct progress *progress, struct error *err);
