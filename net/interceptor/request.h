/* Rewrites the head of a guest's request, and adds the secrets that it is to get. */
#pragma once

#include "net/gateway/handoff.h"
#include "net/gateway/head.h"
#include "net/interceptor/mask.h"
#include "net/secret.h"

/* A sandbox's secrets. They borrow from `document`. */
struct secrets {
    json_t *document;
    struct secret each[SECRETS_MAX];
    size_t count;
};

/* Replaces the secrets with those in a JSON array. */
int secrets_load(struct secrets *secrets, json_t *list, struct error *err);

/* What the response to a request depends on. A zeroed struct is safe to free. */
struct request {
    bool wants_no_body; /* the method is HEAD */
    bool is_old;        /* HTTP/1.0 */
    bool has_body, offers_websocket;
    bool closes;      /* it is the last on its connection */
    json_t *used;     /* the names of the secrets that it got */
    struct mask mask; /* hides all the secrets of its host */
};

struct refusal {
    const char *status; /* such as "400 Bad Request"; NULL if nothing is refused */
    const char *reason;
};

/* Appends the new head to `out`, unless it refuses the request. Logs the request in either case. */
struct refusal request_rewrite(struct request *request, const struct head *head,
                               const struct bound_host *host, const struct secrets *secrets,
                               struct buffer *out);

void request_free(struct request *request);
