/* One request to the agent, on a connection of its own. */
#pragma once

#include "sandbox/agent.h"

struct guest_request {
    dayfly_sandbox *sandbox;
    struct channel channel;
    struct error *err;
    const char *feature; /* what to call the request if the agent is too old for it; or NULL */
};

/* Declares a request, which reports its failures in last_error(). The feature may be left out. */
#define REQUEST(name, handle, ...) \
    AUTO(guest_request_close)      \
    struct guest_request name = {handle, CHANNEL_INIT, last_error(), __VA_ARGS__}

void guest_request_close(struct guest_request *request);

int guest_request_check_path(const char *path, struct error *err);

/* Connects, and sends the request. */
int guest_request_send(struct guest_request *request, enum frame_type type, const void *payload,
                       size_t size);
/* Does what guest_request_send does, for a payload that is a path. */
int guest_request_start(struct guest_request *request, enum frame_type type, const char *path);

/* Sends bytes in as many frames as they need. */
int guest_request_send_data(struct guest_request *request, enum frame_type type, const void *data,
                            size_t size);
/* Sends all that `next` supplies, which may be NULL. */
int guest_request_stream(struct guest_request *request, enum frame_type type,
                         dayfly_source_fn *next, void *context);

/* Receives the next frame that is not a heartbeat. */
int guest_request_await(struct guest_request *request, struct frame *frame);

/* Reads the agent's final answer. `result` says how the request has gone so far. */
int guest_request_finish(struct guest_request *request, int result);
/* Improves the error of a request that has failed, and returns -1. */
int guest_request_fail(struct guest_request *request);
