/* The front's request handlers. */
#pragma once

#include "service/front/exchange.h"

/* In client.c. Serves requests until the connection is over. */
void client_serve(struct exchange *exchange, int fd);

/* In api.c. */
int api_handle(struct exchange *exchange, struct error *err);

/* In preview.c. A host that looks like a preview's goes to preview_handle, even if it is
 * invalid. */
bool preview_claims(const char *host);
int preview_handle(struct exchange *exchange, struct error *err);

/* In e2b/routes.c. e2b_claims_host is true for a preview's host under which E2B's code interpreter
 * is called. e2b_claims is true for any request in E2B's protocol, and needs its path. */
bool e2b_claims_host(const struct exchange *exchange);
bool e2b_claims(const struct exchange *exchange);
int e2b_handle(struct exchange *exchange, struct error *err);

/* In cdp.c. */
int cdp_handle(struct exchange *exchange, const char *token, struct error *err);

/* In view.c. `operation` is OP_VIEW or OP_WATCH_BROWSER, and `rest` is the path after "/view" or
 * "/watch". */
int view_handle(struct exchange *exchange, enum operation_id operation, const char *rest,
                struct error *err);
