/* The control API, which uses Firecracker's names. docs/firecracker.md lists the routes. */
#pragma once

#include "vmm/api/http.h"
#include "vmm/metrics.h"

struct api {
    struct machine *machine;
    const char *instance_id;
    struct metrics metrics;
    const char *version;
};

/* An http_handler, whose context is a `struct api`. */
struct http_response api_handle(void *context, struct http_request *request);
