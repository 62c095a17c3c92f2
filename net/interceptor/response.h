/* Passes a host's response on to the guest, decoded and with the secrets hidden. */
#pragma once

#include <http_parser.h>
#include <zlib.h>

#include "net/interceptor/request.h"

#define RESPONSE_HEAD_MAX (64 * KIB)

/* A zeroed response awaits its head, and is safe to free. */
struct response {
    enum {
        RESPONSE_HEAD,
        RESPONSE_BODY,
        RESPONSE_DONE,
        RESPONSE_SWITCHED, /* the connection now carries a WebSocket */
    } part;
    bool closes; /* it is the last on its connection */

    http_parser parser;
    bool has_no_body, has_length, is_chunked, is_parsed;
    uint64_t length;
    struct buffer body; /* as the host has encoded it */
    z_stream inflater;
    bool inflates, is_inside_stream, has_more_output;
};

/* What a response has to go on. */
struct response_input {
    struct buffer *bytes;
    bool has_ended;
    bool is_cut;          /* the end is not the host's, so it may lie inside a secret */
    bool request_is_sent; /* with all its body */
};

/* Moves a step's worth of the input to `out`. Returns why the response cannot be passed on, or
 * NULL. */
const char *response_pass(struct response *response, struct request *request,
                          struct response_input input, struct buffer *out);

void response_free(struct response *response);
