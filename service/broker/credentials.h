/* What the service makes at its first start. */
#pragma once

#include "base/error.h"
#include "service/broker/settings.h"

/* Makes a key unless one was ever made. It is printed, and saved with `url` where the SDKs look:
 * for the user who ran sudo, or else for ours. */
int credentials_make_first_key(const char *url, struct error *err);

/* Reads the secret that signs URLs, after making it if need be. */
int credentials_load_secret(uint8_t secret[SECRET_SIZE], struct error *err);
