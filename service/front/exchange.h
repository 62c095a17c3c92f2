/* One request and its response. */
#pragma once

#include <netinet/in.h>

#include "service/front/message.h"
#include "service/wire/operations.h"

#define TYPE_JSON "application/json"
#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_EVENTS "text/event-stream"

/* From the front's arguments. */
struct site {
    const char *public_url, *preview_authority;
    int broker;
};

/* Bytes that mean nothing in a body of `type`. They begin a response of `status`, if none has
 * begun. */
struct filler {
    int status;
    const char *type, *text;
};

struct exchange {
    const struct site *site;
    /* Told when a worker begins and ends serving it. The broker bounds only those clients. */
    void (*note_served)(struct exchange *exchange, bool served);
    char peer[INET6_ADDRSTRLEN];
    const char *method, *host, *path, *query; /* the last is without its '?' */
    struct link link;
    bool answered; /* the response has begun */
    bool chunked;
    bool is_streaming;           /* the body has begun in pieces, and has not ended */
    bool has_content;            /* the pieces are more than filler */
    const struct filler *filler; /* to send while the worker is awaited; or NULL */
    int64_t filler_due;
    bool is_last;        /* of its connection */
    const char *headers; /* more for the response, each with its line's end */
    struct message request;
};

/* A handler fails with a fault, which is then the response if none has begun. */

/* Starts a call of the broker, and returns once the caller has been let in. */
int exchange_call(struct exchange *exchange, enum operation_id operation, const char *id,
                  struct error *err);

/* Waits for the worker's next frame, and fails if that is a fault. It sends filler that is due. */
int exchange_await(struct exchange *exchange, struct error *err);

/* Returns a socket to the guest, for a call that makes a tunnel. `body` is taken over. */
int exchange_tunnel(struct exchange *exchange, enum operation_id operation, const char *id,
                    json_t *body, struct error *err);

/* Tells a client that waits for that to send its body. */
int exchange_invite_body(struct exchange *exchange, struct error *err);

/* Begins a response of 200. The caller writes its `size` bytes. */
int exchange_announce(struct exchange *exchange, const char *type, uint64_t size,
                      struct error *err);

/* A whole response. `type` is NULL if it has no body. After filler, the status is the filler's. */
int exchange_respond(struct exchange *exchange, int status, const char *type, const void *body,
                     size_t size, struct error *err);
/* Takes `value` over. */
int exchange_respond_json(struct exchange *exchange, int status, json_t *value, struct error *err);

/* Answers with the fault. If the response has begun, it ends that in a way that no client can take
 * for a success. */
void exchange_refuse(struct exchange *exchange, const struct error *why);

/* A response in pieces. The first starts it with 200, unless filler has, and may be empty. */
int exchange_stream(struct exchange *exchange, const char *type, const void *data, size_t size,
                    struct error *err);
int exchange_end_stream(struct exchange *exchange, struct error *err);

/* One server-sent event, as a piece. Takes `data` over. */
int exchange_send_event(struct exchange *exchange, const char *name, json_t *data,
                        struct error *err);
