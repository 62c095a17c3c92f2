/* Who answers which request. */
#pragma once

#include "service/front/exchange.h"

/* In client.c. Serves requests until the connection is over. */
void client_serve(struct exchange *exchange, int fd);

/* In api.c. */
int api_handle(struct exchange *exchange, struct error *err);

/* In preview.c: for a host that has the form of a preview's, whatever else is wrong with it. */
bool preview_claims(const char *host);
int preview_handle(struct exchange *exchange, struct error *err);

/* In browser.c. Each gets the path after "/cdp/" or "/view/". */
int browser_handle_cdp(struct exchange *exchange, const char *token, struct error *err);
int browser_handle_view(struct exchange *exchange, const char *rest, struct error *err);
