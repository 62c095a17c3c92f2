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

/* Every member is empty if there are no credentials. */
struct credentials {
    char access_key[256 + 1], secret_key[KIB + 1], token[CREDENTIALS_TOKEN_MAX + 1];
};

/* The settings of the AWS profile. A member is empty if the profile lacks it, or has not been
 * read. */
struct profile {
    char region[KIB + 1], endpoint[KIB + 1], ca_bundle[PATH_MAX];
};

/* The value of an environment variable, or NULL if it is empty or not set. */
const char *aws_variable(const char *name);

/* Finds the credentials and reads the profile. Call it as root, before the functions below, which
 * any thread may then call. `cache` is a file in which a service's transfers keep the latest
 * answer, or -1. This function closes it. */
int credentials_open(struct profile *profile, bool fails_fast, int cache, struct error *err);

/* Copies the current credentials, after refreshing them if that is due. */
void credentials_get(struct credentials *credentials);

/* Tries to replace credentials that the store has refused as expired. Returns 1 if the current ones
 * now differ from them, and 0 if not. */
int credentials_replace(const struct credentials *refused, struct error *err);

/* Adds the hint for a store that denies access. */
void credentials_hint(struct error *err);
