/* Keeping this host's copy of a template the same as a store's. */
#pragma once

#include "sandbox/api.h"

/* Returns 1 if the template at `url` should take the place of this host's template `name`, and 0
 * if it should not or there is none. One that this host has pulled follows the store. One that it
 * has built gives way only to one that was pushed after that build. If the store does not answer,
 * this fails within seconds. */
int template_is_stale(const char *name, const char *url, struct error *err);

/* Pulls the template if this host lacks it or its copy is stale. That is decided under the
 * template's lock, so a build or a pull that ends meanwhile is not undone. It is no failure if the
 * store has no such template. */
int template_pull_if_needed(const char *name, const char *url, const struct progress *progress,
                            struct error *err);
