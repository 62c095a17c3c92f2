/* The credentials for S3. Keys in the environment are taken as they are. Without them,
 * dayfly-credentials looks wherever the AWS tools do, and stays to refresh what it has found.
 *
 * It is sent {"anew", "profile_only", "seconds"}: whether to forget what it has, whether to look
 * for no credentials, and how long it may take. It answers with an error, or with the members of
 * the two structs below, the "source" of the credentials, and the "pause" in seconds after which it
 * wants to be asked again. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define CREDENTIALS_TOKEN_MAX (8 * KIB)

/* All are empty if there are none. */
struct credentials {
    char access_key[256 + 1], secret_key[KIB + 1], token[CREDENTIALS_TOKEN_MAX + 1];
};

/* What the AWS profile says. Each is empty if it says nothing, or has not been read. */
struct profile {
    char region[KIB + 1], endpoint[KIB + 1], ca_bundle[PATH_MAX];
};

/* The value of an environment variable, or NULL if it is empty or not set. */
const char *aws_variable(const char *name);

/* Needs root, and comes before any other call. Those may then come from any thread. `cache` is a
 * file in which a service's transfers keep the latest answer, or -1. This closes it. */
int credentials_open(struct profile *profile, bool fails_fast, int cache, struct error *err);

/* Refreshes them first, if it is time. */
void credentials_get(struct credentials *credentials);

/* For credentials that the store takes for expired. Returns 1 if there are others now, and else 0.
 */
int credentials_replace(const struct credentials *refused, struct error *err);

/* Adds the hint for a store that denies access. */
void credentials_hint(struct error *err);
