/* Nomad's HTTP API. Any number of threads may use it. */
#pragma once

#include "base/file.h"
#include "base/json.h"

/* Reads Nomad's usual environment variables, and the files that they name. */
int nomad_init(const char *url, struct error *err);

/* Sends a request to Nomad. `body` may be empty. The error code of a failure is a fault. */
int nomad_request(const char *method, const char *path, const char *body, struct blob *answer,
                  struct error *err);

/* Returns 1 if Nomad lets a caller without a token GET the path, whether or not the path exists.
 * Returns 0 if it does not, and -1 on failure. */
int nomad_is_public(const char *path, struct error *err);
