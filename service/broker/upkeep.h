/* What the broker does to sandboxes unasked. */
#pragma once

#include "base/error.h"

/* Cuts the policies of the service's live sandboxes down to the ceiling, which may have been
 * lowered since they started. One that cannot be changed loses all egress. */
int upkeep_enforce_ceiling(struct error *err);

/* For a worker: hibernates the service's persistent sandboxes when they are idle. */
_Noreturn void upkeep_hibernate_idle(void);
