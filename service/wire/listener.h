/* The service's socket and its URLs. */
#pragma once

#include "base/error.h"

#define URL_SIZE 300

/* Listens on `text`, which is HOST:PORT with an IPv6 host in brackets. Returns the socket, and
 * fills `url` with a URL that reaches it from this host. */
int listener_open(const char *text, char url[URL_SIZE], struct error *err);

/* Checks that a URL has only a scheme, a host and an optional port. Copies it to `url` in lower
 * case, without a trailing slash. */
int listener_clean_url(const char *given, char url[URL_SIZE], struct error *err);

/* Starts connecting to HOST:PORT, and returns the non-blocking socket. */
int listener_dial(const char *text, struct error *err);
