/* One API request, as a route's handler sees it. */
#pragma once

#include "vmm/api/routes.h"

struct call {
    struct api *api;
    struct machine *machine;
    struct http_request *request;
    const char *path; /* the route's path, without any id */
    const char *id;   /* the end of the path, for a route that ends in a slash */
    json_t *body;
    json_t *reply; /* NULL for 204 No Content */
    size_t format; /* extra jansson flags for encoding `reply` */
    bool deprecated;
    bool too_large;      /* if set, a failure has status 413 */
    const char *latency; /* the metric that records the call's duration; may be NULL */
};

typedef int route_handler(struct call *call, struct error *err);

/* These routes read the description, or change it before the start. They are in description.c. */
route_handler route_get_config, route_get_section, route_put_section, route_patch_machine,
    route_put_drive, route_put_interface, route_put_cpu_config;

/* Fails if the id in the path is invalid, or differs from the id under `key` in the body. */
int call_check_id(const struct call *call, const char *key, const char *noun, struct error *err);
/* Removes null members, so that a PATCH treats them as absent. */
void call_drop_nulls(json_t *object);

/* These routes act on the devices of a machine that has started. They are in live.c. */
route_handler route_patch_drive, route_patch_interface, route_patch_balloon, route_patch_statistics,
    route_get_statistics;

/* These routes are in instance.c. */
route_handler route_get_instance, route_get_version, route_put_action, route_patch_vm,
    route_put_descriptor, route_put_logger, route_put_metrics, route_put_serial, route_get_mmds,
    route_change_mmds;

/* These routes are in snapshots.c. */
route_handler route_create_snapshot, route_stream_snapshot, route_load_snapshot, route_push_layer,
    route_merge_layers, route_map_top;
