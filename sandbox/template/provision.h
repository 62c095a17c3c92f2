/* What happens in a template's guest between its boot and its bake. */
#pragma once

#include "sandbox/sandbox.h"
#include "sandbox/template/store.h"

/* Waits for the agent, carries out the recipe, and leaves the guest warm and quiet. */
int provision(dayfly_sandbox *guest, const struct template *template,
              const struct progress *progress, struct error *err);
