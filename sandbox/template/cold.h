/* Booting a sandbox from its disk alone, when its memory is gone or does not fit this host. */
#pragma once

#include "sandbox/launch.h"

/* As launch_run, for a snapshot that has only a disk. The guest gets today's agent and the kernel
 * of its template, or of another if that has been removed. Returns once the template's programs
 * have been started again. */
dayfly_sandbox *cold_boot(struct launch launch, const struct progress *progress, struct error *err);

/* True if that failed because the guest rebooted, powered off or panicked. One of its programs may
 * do so at every boot, so the caller should try once more with `bare`. */
bool cold_boot_failed_in_guest(const struct error *err);
