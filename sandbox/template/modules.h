/* The modules that a guest's kernel loads on demand. They lie on the guest's disk, so that they
 * cost a create nothing. */
#pragma once

#include "sandbox/api.h"
#include "store/template.h"

/* Packs the directory of modules that dayfly-build-image has left in the draft into one file, which
 * templates can share. */
int modules_pack(int draft, struct error *err);

/* Sends the modules of the template's kernel to a guest that has booted it, unless its disk has
 * them already. A guest works without them, so a failure is only reported as progress. */
void modules_install(dayfly_sandbox *guest, const struct template *kernel_source, uint64_t disk_mib,
                     const struct progress *progress);
