/* Builds a Dockerfile with Buildah, in a sandbox of BUILDER_TEMPLATE. The Dockerfile's steps may
 * take that guest over, so all that comes out of it is as untrusted as any image. */
#pragma once

#include "sandbox/api.h"

struct builder_job {
    const char *name; /* of the template, which has a cache of its own */
    const struct dayfly_build_options *options;
    const struct progress *progress;
    int draft;
    uint64_t disk_mib;
    uint64_t *storage_left; /* the job takes the bytes that it stores from this */
};

/* Leaves the root disk and IMAGE_SETTINGS in the draft. `err` must be last_error(). */
int builder_run(const struct builder_job *job, struct error *err);

/* Says that the build has passed its `storage_max`, and returns -1. */
int builder_refuse_storage(const struct dayfly_build_options *options, struct error *err);
