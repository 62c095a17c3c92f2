/* Passes one request on to a server in a guest, and its response back. */
#pragma once

#include "service/front/exchange.h"

#define INNER_HOST_SIZE 256
/* The header that opens a sandbox's private ports. The guest never sees it. */
#define TRAFFIC_TOKEN_HEADER "E2B-Traffic-Access-Token"

struct proxying {
    int guest; /* the socket to the guest, which proxy_run closes */
    const char *target;
    const char *inner; /* the authority that the guest's server is asked for */
    const char *id;    /* the id or token, which no header may reveal to the guest; may be empty */
    const char *outer; /* the authority that the client has asked for */
    bool is_websocket; /* refuse any response but an upgrade, and send the guest no Origin */
};

/* Proxies the request, after which the client's connection closes. After an upgrade, it first
 * relays bytes both ways until the connection ends. */
int proxy_run(struct exchange *exchange, const struct proxying *proxying, struct error *err);

/* Writes a header's value as the guest may see it. Returns false if the header must be dropped. */
bool proxy_scrub(const struct proxying *proxying, const struct header *header, char *out,
                 size_t size);

/* Returns the first place in `text` that has the form of a sandbox id, or NULL. */
const char *proxy_find_id(const char *text);

/* Returns the length of the id or the preview token that `text` starts with, or 0. */
size_t proxy_measure_secret(const char *text);
