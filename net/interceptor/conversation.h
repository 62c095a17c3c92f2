/* The HTTP on one intercepted connection, as bytes in queues. It serves one request at a time, and
 * holds the next one back until the response has ended. */
#pragma once

#include "net/gateway/requests.h"
#include "net/interceptor/frames.h"
#include "net/interceptor/response.h"

/* The guest, or the host. */
struct party {
    struct buffer sent, to_receive;
    bool has_ended; /* it will send no more */
    bool is_abrupt; /* it has ended without TLS's notice, which many servers omit */
    bool is_cut;    /* a reset or the gateway has ended it */
};

/* A struct that is zero but for `bound` is ready to use. */
struct conversation {
    struct bound_host bound;
    struct party guest, host;
    /* No request is read until the host's certificate has been verified, or that has failed. */
    bool host_is_verified;
    char host_failure[128];

    enum {
        AWAITING_REQUEST,
        EXCHANGING,
        TUNNELLING,
        CLOSING,  /* the guest is to get its remaining bytes, and then an orderly end */
        BREAKING, /* the guest is to get its remaining bytes, and then a reset */
    } stage;
    struct request request;
    struct requests body; /* finds the end of the request's body */
    struct response response;
    struct frames frames;
};

/* Moves as much as it can between the queues. It stops adding to one that has STEP_SIZE bytes. */
void conversation_advance(struct conversation *conversation, const struct secrets *secrets);

/* These say whether more of the party's bytes are of any use now, which bounds their queues. */
bool conversation_wants_guests_bytes(const struct conversation *conversation);
bool conversation_wants_hosts_bytes(const struct conversation *conversation);

/* True once the host is to learn that the guest has ended. That waits for the response to a whole
 * request, because afterwards the host's own end would look like a cut. */
bool conversation_guest_is_done(const struct conversation *conversation);

/* True if the request that is under way has got a secret that is no longer among these. */
bool conversation_has_lost_a_secret(const struct conversation *conversation,
                                    const struct secrets *secrets);

void conversation_free(struct conversation *conversation);
