/* The service's socket and its URLs. */
#pragma once

#include "base/error.h"

#define URL_SIZE 300

/* `text` is HOST:PORT, with an IPv6 host in brackets. `url` reaches it from this host. */
int listener_open(const char *text, char url[URL_SIZE], struct error *err);

/* Checks a URL that is only a scheme, a host and perhaps a port. It loses a final slash. */
int listener_clean_url(const char *given, char url[URL_SIZE], struct error *err);

/* Begins to connect to such an address. The socket does not block. */
int listener_dial(const char *text, struct error *err);
