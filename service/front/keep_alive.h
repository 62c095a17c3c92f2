/* Keeps the connection of a long call from looking idle.
 *
 * Only bytes of a body pass every client and proxy: Node's fetch fails on a 100, Python's
 * http.client takes a 102 or a 103 for the answer, and nginx does not support the first two. So a
 * long call's response begins early, with filler, and its status is then settled. This file decides
 * for which calls and clients that is worth it. See docs/service.md. */
#pragma once

#include "service/front/exchange.h"

/* Makes the exchange send the filler that suits `reply`, if there is one. */
void keep_alive_start(struct exchange *exchange, enum reply reply);

/* Returns the Error object for a response that has begun. It includes the HTTP status that the
 * response would have had. */
json_t *keep_alive_describe(const struct error *why);

/* Returns true if the client has said that it looks for an error in the body of any response. */
bool keep_alive_is_asked_for(const struct message *request);

/* Returns true for PandaStack's Python client, which gives up after 30 seconds of silence. */
bool keep_alive_is_for_pandastack(const struct message *request);
