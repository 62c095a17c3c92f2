/* One request, as a route sees it. */
#pragma once

#include "vmm/api/routes.h"

struct call {
    struct api *api;
    struct machine *machine;
    struct http_request *request;
    const char *id; /* the end of the path, for a route that ends in a slash */
    json_t *body;
    json_t *reply; /* NULL for "no content" */
};

/* In snapshots.c. */
int route_create_snapshot(struct call *call, struct error *err);
int route_stream_snapshot(struct call *call, struct error *err);
int route_load_snapshot(struct call *call, struct error *err);
int route_push_layer(struct call *call, struct error *err);
int route_merge_layers(struct call *call, struct error *err);
