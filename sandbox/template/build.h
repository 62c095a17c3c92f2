/* Builds a template: its files on the host, then its bake. */
#pragma once

#include "sandbox/api.h"
#include "sandbox/template/lock.h"

/* The caller holds `lock` on `name`. */
int build_template(const struct template_lock *lock, const char *name,
                   const struct dayfly_build_options *options, struct error *err);

/* Builds a template again from what its manifest says. Of `options` only the flags and the progress
 * count. */
int build_update(const struct template_lock *lock, const char *name,
                 const struct dayfly_build_options *options, struct error *err);
