#include "vmm/api/routes.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "vmm/api/call.h"
#include "vmm/logger.h"

enum {
    BEFORE = 1 << 0, /* allowed before the machine has started */
    AFTER = 1 << 1,
    ALWAYS = BEFORE | AFTER,
    BODY = 1 << 2, /* the body must be a JSON object */
};

static const struct route {
    const char *method, *path;
    unsigned flags;
    route_handler *run;
    const char *metric;
} routes[] = {
    {"GET", "/", ALWAYS, route_get_instance, "instance_info"},
    {"GET", "/version", ALWAYS, route_get_version, "vmm_version"},
    {"GET", "/vm/config", ALWAYS, route_get_config},
    {"PATCH", "/vm", AFTER | BODY, route_patch_vm},
    {"PUT", "/actions", ALWAYS | BODY, route_put_action, "actions"},
    {"GET", "/machine-config", ALWAYS, route_get_section, "machine_cfg"},
    {"PUT", "/machine-config", BEFORE | BODY, route_put_section, "machine_cfg"},
    {"PATCH", "/machine-config", BEFORE | BODY, route_patch_machine, "machine_cfg"},
    {"PUT", "/cpu-config", BEFORE | BODY, route_put_cpu_config, "cpu_cfg"},
    {"PUT", "/boot-source", BEFORE | BODY, route_put_section, "boot_source"},
    {"PUT", "/drives/", BEFORE | BODY, route_put_drive, "drive"},
    {"PATCH", "/drives/", AFTER | BODY, route_patch_drive, "drive"},
    {"PUT", "/network-interfaces/", BEFORE | BODY, route_put_interface, "network"},
    {"PATCH", "/network-interfaces/", AFTER | BODY, route_patch_interface, "network"},
    {"PUT", "/vsock", BEFORE | BODY, route_put_section, "vsock"},
    {"PUT", "/entropy", BEFORE | BODY, route_put_section},
    {"GET", "/balloon", ALWAYS, route_get_section},
    {"PUT", "/balloon", BEFORE | BODY, route_put_section},
    {"PATCH", "/balloon", AFTER | BODY, route_patch_balloon},
    {"GET", "/balloon/statistics", AFTER, route_get_statistics},
    {"PATCH", "/balloon/statistics", AFTER | BODY, route_patch_statistics},
    {"PUT", "/logger", BEFORE | BODY, route_put_logger, "logger"},
    {"PUT", "/metrics", BEFORE | BODY, route_put_metrics, "metrics"},
    {"PUT", "/serial", BEFORE | BODY, route_put_serial, "serial"},
    {"GET", "/mmds", ALWAYS, route_get_mmds, "mmds"},
    {"PUT", "/mmds", ALWAYS, route_change_mmds, "mmds"},
    {"PATCH", "/mmds", ALWAYS, route_change_mmds, "mmds"},
    {"PUT", "/mmds/config", BEFORE | BODY, route_put_section, "mmds"},
    {"PUT", "/snapshot/create", AFTER | BODY, route_create_snapshot},
    {"PUT", "/snapshot/load", BEFORE | BODY, route_load_snapshot},
    {"PUT", "/snapshot/stream", AFTER | BODY, route_stream_snapshot},
    {"PUT", "/layers/map", AFTER | BODY, route_map_top},
    {"PUT", "/layers/push", AFTER | BODY, route_push_layer},
    {"PUT", "/layers/merge", AFTER | BODY, route_merge_layers},
    {"PUT", "/descriptors/", ALWAYS, route_put_descriptor},
};

/* The path prefixes of Firecracker's routes that Dayfly does not support. */
static const struct {
    const char *path, *feature;
} left_out[] = {
    {"/pmem", "pmem devices"},
    {"/hotplug/memory", "memory hotplug"},
    {"/balloon/hinting", "free page hinting"},
};

/* Strips any scheme and host, repeated slashes at the start, and one slash at the end. */
static const char *tidy(char *path)
{
    const char *host = text_after(path, "http://");
    size_t length = strlen(path);

    if (length > 1 && path[length - 1] == '/')
        path[length - 1] = '\0';

    const char *start = host ? strchr(host, '/') ?: "/" : path;
    while (text_after(start, "//"))
        start++;
    return start;
}

static const struct route *find_route(struct call *call, const char *path)
{
    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        size_t length = strlen(route->path);
        bool takes_id = length > 1 && route->path[length - 1] == '/';

        call->path = route->path;
        call->id = text_after(path, route->path);
        if (call->id && takes_id == (call->id[0] != '\0') &&
            strcmp(call->request->method, route->method) == 0)
            return route;
    }
    return NULL;
}

static int refuse_route(const char *method, const char *path, struct error *err)
{
    const char *feature = NULL;

    if (strcmp(method, "DELETE") == 0 &&
        (text_after(path, "/drives/") || text_after(path, "/network-interfaces/")))
        feature = "PCI, and so no hotplug";
    for (size_t i = 0; i < ARRAY_LEN(left_out); i++)
        feature = text_after(path, left_out[i].path) ? left_out[i].feature : feature;
    if (feature)
        return error_set(err, ENOTSUP, "%s %s is not supported: Dayfly has no %s", method, path,
                         feature);
    return error_set(err, EINVAL, "there is no route %s %s", method, path);
}

static int dispatch(struct call *call, const struct route *route, struct error *err)
{
    const struct http_request *request = call->request;
    bool started = call->machine->state != MACHINE_NOT_STARTED;

    if (!(route->flags & (started ? AFTER : BEFORE)))
        return error_set(err, EINVAL, "%s %s%s is not allowed %s the machine has started",
                         route->method, route->path, call->id, started ? "after" : "before");
    if (request->body_size > 0 && strcmp(route->method, "GET") == 0)
        return error_set(err, EINVAL, "a GET takes no body");
    if (route->flags & BODY && !(call->body = json_parse(request->body, request->body_size, err)))
        return -1;
    return route->run(call, err);
}

static void count_request(struct metrics *metrics, const struct route *route, bool failed)
{
    bool reads = strcmp(route->method, "GET") == 0;
    const char *group = reads                               ? "get_api_requests"
                        : strcmp(route->method, "PUT") == 0 ? "put_api_requests"
                                                            : "patch_api_requests";
    char name[32];

    text_format(name, sizeof name, "%s_count", route->metric);
    metrics_count(metrics, group, name);
    text_format(name, sizeof name, "%s_fails", route->metric);
    if (failed && !reads)
        metrics_count(metrics, group, name);
}

/* Firecracker has an API latency and a VMM latency. Here one thread does both, so they are
 * equal. */
static void record_latency(struct metrics *metrics, const char *latency, int64_t start)
{
    int64_t us = howmany(clock_now() - start, NS_PER_US);
    char name[32];

    text_format(name, sizeof name, "vmm_%s", latency);
    metrics_set(metrics, "latencies_us", latency, us);
    metrics_set(metrics, "latencies_us", name, us);
}

static int serve(struct call *call, struct error *err)
{
    struct metrics *metrics = &call->api->metrics;
    const char *path = tidy(call->request->path);
    const struct route *route = find_route(call, path);
    int64_t start = clock_now();

    if (!route)
        return refuse_route(call->request->method, path, err);

    int result = dispatch(call, route, err);
    if (route->metric)
        count_request(metrics, route, result < 0);
    if (call->deprecated)
        metrics_count(metrics, "deprecated_api", "deprecated_http_api_calls");
    if (result == 0 && call->latency)
        record_latency(metrics, call->latency, start);
    return result;
}

static const char *fault_kind(int code)
{
    if (code == ENOSPC || code == EDQUOT)
        return "disk_full";
    return code == EBADMSG ? "unusable_snapshot" : NULL;
}

static json_t *describe_fault(const struct error *err)
{
    return json_pack("{ss ss* ss*}", "fault_message", err->message, "fault_hint",
                     err->hint[0] ? err->hint : NULL, "fault_kind", fault_kind(err->code));
}

struct http_response api_handle(void *context, struct http_request *request)
{
    struct api *api = context;
    struct call call = {.api = api, .machine = api->machine, .request = request};
    struct error err;
    bool failed = serve(&call, &err) < 0;
    AUTO_JSON *reply = failed ? describe_fault(&err) : call.reply;
    int status = failed ? (call.too_large ? 413 : 400) : (reply ? 200 : 204);

    /* Requests are logged only if the log goes somewhere other than stderr. Bodies are never
     * logged, because they can hold secrets. */
    if (logger_is_elsewhere())
        log_write(failed ? LOG_ERROR : LOG_INFO, LOG_HERE, "%s %s: %d%s%s", request->method,
                  request->path, status, failed ? ": " : "", failed ? err.message : "");
    json_decref(call.body);
    return (struct http_response){
        status, reply ? json_dumps(reply, JSON_COMPACT | call.format) : NULL, call.deprecated};
}
