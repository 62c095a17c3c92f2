/* The interceptor's two ends of TLS: a server for the guest, and a client for the real host. */
#pragma once

#include <openssl/ssl.h>

#include "net/interceptor/authority.h"

/* `roots` is a PEM file of the authorities that may vouch for a real host. */
int tls_open(const struct authority *authority, int roots, struct error *err);

/* Each returns a session for the host `name` that has no input or output yet, or NULL. */
SSL *tls_serve(const char *name);
SSL *tls_connect(const char *name);

/* Says why a handshake with the real host has failed. */
void tls_explain(const SSL *session, char *text, size_t size);
