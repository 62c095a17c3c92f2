/* From a name and the caller's options to the whole recipe that is to be built. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* The recipe with all that it inherits and all overrides. It has every size. It has "packages"
 * unless it has "image" or "rootfs". NULL on failure. */
json_t *plan_make(const char *name, const struct dayfly_build_options *options, struct error *err);

/* Its image or its tarball; or NULL. */
const char *plan_source(json_t *plan);
/* Whether such a source means the same in every working folder. */
bool plan_source_is_absolute(const char *source);
