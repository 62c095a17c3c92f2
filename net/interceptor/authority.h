/* The certificate authority that a guest trusts for its secrets' hosts. Its key comes from a seed,
 * so every copy of a sandbox has the same authority. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"

#define AUTHORITY_SEED_SIZE 32

struct authority {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *hosts_key; /* the key of all the certificates that it issues */
};

/* `id` becomes a part of the authority's name. */
int authority_open(struct authority *authority, const uint8_t seed[AUTHORITY_SEED_SIZE],
                   const char *id, struct error *err);

/* Returns a new certificate for that host, or NULL. */
X509 *authority_issue(const struct authority *authority, const char *name);
