/* Turns the steps of an E2B template into a Dockerfile. */
#pragma once

#include "base/json.h"

#define DOCKERFILE_STEPS_MAX 1024

struct dockerfile {
    char *text;
    json_t *parts;  /* the hash of each upload that it expects in its context, as HASH.tar */
    bool is_forced; /* a step has asked for no cache */
};

/* `dockerfile` starts zeroed, and the caller frees it even after a failure. `steps` may be NULL. */
int dockerfile_compose(struct dockerfile *dockerfile, const char *image, json_t *steps,
                       struct error *err);
void dockerfile_free(struct dockerfile *dockerfile);
