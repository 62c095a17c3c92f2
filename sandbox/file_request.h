/* One request to the agent about one path. */
#pragma once

#include "sandbox/agent.h"

struct file_request {
    dayfly_sandbox *sandbox;
    struct channel channel;
    struct error *err;
};

/* Declares a request, which reports its failures in last_error(). */
#define REQUEST(name, handle) \
    AUTO(file_request_close) struct file_request name = {handle, CHANNEL_INIT, last_error()}

void file_request_close(struct file_request *request);

int file_request_check_path(const char *path, struct error *err);

/* Connects, and sends the request. */
int file_request_start(struct file_request *request, enum frame_type type, const char *path);

/* Reads the agent's final answer. `result` says how the request has gone so far. */
int file_request_finish(struct file_request *request, int result);
