/* Connections between nodes: TLS 1.3, in which both ends prove that they have the cluster's key. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>

#include "base/error.h"

#define TLS_KEY_SIZE 32

int tls_init(const uint8_t key[TLS_KEY_SIZE], struct error *err);

/* Performs the handshake on `fd`, a non-blocking TCP socket that may still be connecting. Returns
 * NULL on failure. */
SSL *tls_shake_hands(int fd, bool is_client, struct error *err);

/* Carries bytes both ways, half-closes included, until either side has gone. */
void tls_pump(SSL *tls, int local);

void tls_free(SSL **tls);
