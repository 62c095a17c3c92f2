/* Passes one request on to a server in a guest, and its response back. */
#pragma once

#include "service/front/exchange.h"

struct proxying {
    int guest; /* taken over */
    const char *target;
    const char *inner; /* the authority that the guest's server is asked for */
    const char *id;    /* or token, that no header may bring in; may be empty */
    const char *outer; /* the authority that the client has asked for */
    bool is_websocket; /* any other response is refused, and the guest is told no Origin */
};

/* The connection then ends; or, after an upgrade, carries bytes both ways until it does. */
int proxy_run(struct exchange *exchange, const struct proxying *proxying, struct error *err);

/* Writes a header's value as the guest may see it. False if the header must stay out. */
bool proxy_scrub(const struct proxying *proxying, const struct header *header, char *out,
                 size_t size);

/* Where a sandbox's id, or anything of that form, lies in `text`; or NULL. */
const char *proxy_find_id(const char *text);

/* The length of the id or the preview's token that `text` starts with; or 0. */
size_t proxy_measure_secret(const char *text);
