/* The ways in which a worker's frames become a response. */
#pragma once

#include "service/front/exchange.h"

/* There is one for each enum reply. `detail` is the route's. */
typedef int reply_fn(struct exchange *exchange, const char *detail, struct error *err);

reply_fn reply_result, reply_created, reply_bytes, reply_list, reply_browser; /* in replies.c */
reply_fn reply_output, reply_events;                                          /* in output.c */

/* Takes the place of reply_output for a call that failed with `err` before its command started. */
int reply_unstarted(struct exchange *exchange, struct error *err);
