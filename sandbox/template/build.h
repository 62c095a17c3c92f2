/* Builds a template: its files on the host, then its bake. */
#pragma once

#include "sandbox/api.h"
#include "sandbox/template/lock.h"

/* Builds the template whose lock the caller holds. */
int build_template(const struct template_lock *lock, const struct dayfly_build_options *options,
                   struct error *err);
