/* The ways in which a worker's frames become a response. */
#pragma once

#include "service/front/exchange.h"

/* `detail` is the route's. */
typedef int reply_fn(struct exchange *exchange, const char *detail, struct error *err);

/* In replies.c. */
reply_fn reply_result;  /* 200 with the result, or 204 */
reply_fn reply_created; /* 201 */
reply_fn reply_bytes;   /* of the type `detail`; a first item can give their "size" */
reply_fn reply_list;    /* an object with the items under the key `detail` */
reply_fn reply_browser;

/* In output.c. */
reply_fn reply_output; /* a command's result, with its streams */
reply_fn reply_events; /* server-sent */

/* Takes the place of reply_output for a call that failed with `err` before its command started. */
int reply_unstarted(struct exchange *exchange, struct error *err);
