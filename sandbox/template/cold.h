/* Booting a sandbox from its disk alone, when its memory is gone or is not compatible with this
 * host. */
#pragma once

#include "sandbox/launch.h"

/* Launches a sandbox like launch_run, from a snapshot that has only a disk. The guest gets the
 * current agent, and the kernel of its template, or of another template if its own has been
 * removed. Returns once the template's programs have been started again. */
dayfly_sandbox *cold_boot(struct launch launch, const struct progress *progress, struct error *err);

/* True if cold_boot failed because the guest rebooted, powered off or panicked. One of its programs
 * may do that at every boot, so the caller should try once more with `bare`. */
bool cold_boot_failed_in_guest(const struct error *err);
