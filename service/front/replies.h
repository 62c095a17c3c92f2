/* Turns a worker's frames into an HTTP response. */
#pragma once

#include "service/front/exchange.h"

/* Reads the worker's frames, and writes the kind of response that the route has. */
int reply_send(struct exchange *exchange, const struct route *route, struct error *err);

/* These are in output.c. The first writes a REPLY_OUTPUT, and the second a REPLY_EVENTS. */
int reply_output(struct exchange *exchange, const char *items_key, struct error *err);
int reply_events(struct exchange *exchange, struct error *err);

/* Takes the place of reply_output for a call that failed with `err` before its command started. */
int reply_unstarted(struct exchange *exchange, const char *items_key, struct error *err);
