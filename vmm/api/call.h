/* One request, as a route sees it. */
#pragma once

#include "vmm/api/routes.h"

struct call {
    struct api *api;
    struct machine *machine;
    struct http_request *request;
    const char *path; /* the route's */
    const char *id;   /* the end of the path, for a route that ends in a slash */
    json_t *body;
    json_t *reply; /* NULL for "no content" */
    size_t format; /* more of jansson's flags for it */
    bool deprecated;
    bool too_large;      /* a refusal is then a 413 */
    const char *latency; /* the metric for the time that it takes; may be NULL */
};

typedef int route_handler(struct call *call, struct error *err);

/* In description.c: before the start, or for reading. */
route_handler route_get_config, route_get_section, route_put_section, route_patch_machine,
    route_put_drive, route_put_interface, route_put_cpu_config;

/* Fails if the body has an id under `key`, and the path another. */
int call_check_id(const struct call *call, const char *key, const char *noun, struct error *err);
/* Makes a PATCH's nulls count as absent. */
void call_drop_nulls(json_t *object);

/* In live.c: changes to a machine that has started. */
route_handler route_patch_drive, route_patch_interface, route_patch_balloon, route_patch_statistics,
    route_get_statistics;

/* In instance.c. */
route_handler route_get_instance, route_get_version, route_put_action, route_patch_vm,
    route_put_descriptor, route_put_logger, route_put_metrics, route_put_serial, route_get_mmds,
    route_change_mmds;

/* In snapshots.c. */
route_handler route_create_snapshot, route_stream_snapshot, route_load_snapshot, route_push_layer,
    route_merge_layers, route_map_top;
