/* The certificate authorities that this host trusts. OpenSSL takes far longer to decode a whole
 * bundle than to make a connection, so only the certificates that a chain asks for are decoded. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"

#define ROOTS_SIZE_MAX (16 * MIB)

/* Makes the store find its certificates in the PEM file `fd`. A process can do this only once. */
int roots_load(X509_STORE *store, int fd, struct error *err);
