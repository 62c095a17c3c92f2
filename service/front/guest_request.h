/* A request that the front itself makes to one of the browser's servers in a guest. */
#pragma once

#include "service/front/exchange.h"

#define TEXT_OF(number) #number
#define LOCALHOST(port) "127.0.0.1:" TEXT_OF(port)

struct guest_request {
    enum operation_id operation; /* the tunnel that `token` opens */
    const char *token, *authority;
    const char *method, *target;
    const char *headers; /* each ends in CRLF; or NULL */

    int guest; /* open if there is a `response` */
    struct message *response;
    struct blob content;
};

void guest_request_free(struct guest_request *request);

/* Opens the tunnel and sends the head. The caller then writes `size` bytes to `guest`. */
int guest_request_begin(struct guest_request *request, struct exchange *exchange, uint64_t size,
                        struct error *err);

/* Reads the response's head, and fails unless its status is 2xx. No text of the guest's gets into
 * the error. */
int guest_request_await(struct guest_request *request, struct error *err);

/* Makes the whole request, and reads the response's body into `content`. `body` may be NULL. */
int guest_request_make(struct guest_request *request, struct exchange *exchange,
                       const struct blob *body, struct error *err);
