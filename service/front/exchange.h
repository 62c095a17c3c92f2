/* One request and its response. */
#pragma once

#include <netinet/in.h>

#include "service/front/message.h"
#include "service/wire/operations.h"

#define BASE_URL_SIZE 400

#define TYPE_JSON "application/json"
#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_EVENTS "text/event-stream"

/* The front's configuration, which comes from its arguments. */
struct site {
    const char *public_url, *preview_authority;
    int broker;
    uint64_t closed_crossings; /* bits of enum crossing */
};

/* Filler is text that has no meaning in a body of `type`, and keeps a connection alive. If the
 * response has not begun, sending filler begins it with `status`. */
struct filler {
    int status;
    const char *type, *text;
    size_t size; /* of a text that has NULs; otherwise 0 */
};

struct exchange {
    const struct site *site;
    /* This is called when a worker starts or stops serving the client. The broker limits only the
     * clients that are being served, so the front must limit the rest. */
    void (*note_served)(struct exchange *exchange, bool served);
    char peer[INET6_ADDRSTRLEN];
    const char *method, *host, *path, *query; /* `query` has no '?' */
    /* What the broker is shown. A token stands in for the key, unless it is NULL. */
    const char *key, *token;
    struct link link;
    bool answered; /* the response has begun */
    bool chunked;
    bool is_streaming;           /* the body has begun in pieces, and has not ended */
    bool is_ending;              /* the end follows at once, so pieces may wait for it */
    bool has_content;            /* something other than filler has been sent */
    const struct filler *filler; /* sent while waiting for the worker; or NULL */
    int64_t filler_due;
    bool is_last;        /* the connection closes after this response */
    const char *headers; /* extra response headers, each ending in CRLF */
    struct message request;
};

/* A handler reports a failure as a fault, which becomes the response if none has begun. */

/* Starts a call of the broker, and returns once the worker has accepted the caller. */
int exchange_call(struct exchange *exchange, enum operation_id operation, const char *id,
                  struct error *err);

/* Waits for the worker's next frame, and fails if that is a fault. It sends filler that is due. */
int exchange_await(struct exchange *exchange, struct error *err);

/* From now on, a wait for the worker fails if the client hangs up, which ends the call. */
void exchange_watch_client(struct exchange *exchange);

/* Starts a call and sends its body, which it releases. */
int exchange_begin(struct exchange *exchange, enum operation_id operation, const char *id,
                   json_t *body, struct error *err);

/* Makes a call that opens a tunnel, and returns the socket to the guest. Releases `body`. */
int exchange_tunnel(struct exchange *exchange, enum operation_id operation, const char *id,
                    json_t *body, struct error *err);

/* Waits for the socket of a tunnel's call, unless the link's last frame has brought it. */
int exchange_take_socket(struct exchange *exchange, struct error *err);

/* Writes the URL at which the client reaches the service. */
void exchange_find_base(const struct exchange *exchange, char url[BASE_URL_SIZE]);

/* Sends "100 Continue" if the client is waiting for it. */
int exchange_invite_body(struct exchange *exchange, struct error *err);

/* Begins a response of 200. The caller writes its `size` bytes. */
int exchange_announce(struct exchange *exchange, const char *type, uint64_t size,
                      struct error *err);

/* Sends a whole response. `type` is NULL if it has no body. If filler has begun the response,
 * `status` is ignored. */
int exchange_respond(struct exchange *exchange, int status, const char *type, const void *body,
                     size_t size, struct error *err);
/* Sends `value` as a whole response, and releases it. */
int exchange_respond_json(struct exchange *exchange, int status, json_t *value, struct error *err);

/* Responds with the fault. If the response has already begun, this ends it in a way that no client
 * can mistake for a success. */
void exchange_refuse(struct exchange *exchange, const struct error *why);

/* Sends one piece of a streamed response. The first piece may be empty. It begins the response with
 * the status 200, unless filler has begun it. */
int exchange_stream(struct exchange *exchange, const char *type, const void *data, size_t size,
                    struct error *err);
int exchange_end_stream(struct exchange *exchange, struct error *err);

/* Sends one server-sent event as a piece of the response, and releases `data`. */
int exchange_send_event(struct exchange *exchange, const char *name, json_t *data,
                        struct error *err);
