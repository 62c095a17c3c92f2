/* Turns a template's name and the caller's options into a plan: the complete recipe to build. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

#define PLAN_DISK_MIB 8192 /* unless the recipe or the options say otherwise */

/* Returns the recipe with everything that it inherits and all overrides applied, or NULL on
 * failure. The plan has every size, and has "packages" unless it has "image", "rootfs" or
 * "dockerfile". */
json_t *plan_make(const char *name, const struct dayfly_build_options *options, struct error *err);

/* Returns the plan's image or tarball, or NULL if it has neither. */
const char *plan_source(json_t *plan);
/* True if the location of an image or a tarball does not depend on the working directory. */
bool plan_source_is_absolute(const char *source);
