/* Nomad's HTTP API. Any number of threads may use it. */
#pragma once

#include "base/file.h"
#include "base/json.h"

/* Reads Nomad's usual variables, and the files that they name. */
int nomad_init(const char *url, struct error *err);

/* `body` may be empty. Fails with a fault of the service. */
int nomad_request(const char *method, const char *path, const char *body, struct blob *answer,
                  struct error *err);

/* Returns 1 if Nomad lets a caller with no token GET that path, whether or not it exists; else 0.
 */
int nomad_is_public(const char *path, struct error *err);
