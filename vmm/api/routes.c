#include "vmm/api/routes.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "vmm/api/call.h"
#include "vmm/paths.h"

static int get_instance(struct call *call, struct error *err)
{
    enum machine_state state = call->machine->state;
    const char *name = state == MACHINE_NOT_STARTED ? "Not started"
                       : state == MACHINE_PAUSED    ? "Paused"
                                                    : "Running";

    (void)err;
    call->reply = json_pack("{ssssssss}", "app_name", "Dayfly", "id", call->api->instance_id,
                            "state", name, "vmm_version", DAYFLY_VERSION);
    return 0;
}

static int get_config(struct call *call, struct error *err)
{
    (void)err;
    call->reply = config_describe(&call->machine->config);
    return 0;
}

static int get_machine_config(struct call *call, struct error *err)
{
    AUTO_JSON *all = config_describe(&call->machine->config);

    (void)err;
    call->reply = json_incref(json_object_get(all, "machine-config"));
    return 0;
}

/* A section of the description is named as its route is. */
static int change_section(struct call *call, struct error *err)
{
    bool patch = strcmp(call->request->method, "PATCH") == 0;

    return config_change_section(&call->machine->config, call->request->path + 1, call->body,
                                 patch ? CONFIG_MERGE : CONFIG_REPLACE, err);
}

static int check_id(const struct call *call, const char *key, const char *noun, struct error *err)
{
    const char *id = json_string_value(json_object_get(call->body, key));

    if (id && strcmp(id, call->id) != 0)
        return error_set(err, EINVAL, "the path names %s %s, but the body %s", noun, call->id, id);
    return 0;
}

static int put_drive(struct call *call, struct error *err)
{
    TRY(check_id(call, "drive_id", "drive", err));
    return config_change_drive(&call->machine->config, call->body, CONFIG_REPLACE, err);
}

static int put_interface(struct call *call, struct error *err)
{
    TRY(check_id(call, "iface_id", "interface", err));
    return config_change_interface(&call->machine->config, call->body, CONFIG_REPLACE, err);
}

static int put_descriptor(struct call *call, struct error *err)
{
    struct fd_list *sent = &call->request->fds;

    if (sent->count != 1)
        return error_set(err, EINVAL, "send exactly one descriptor with the request");
    return path_name_descriptor(call->id, sent->fds[--sent->count], err);
}

/* Reads a body that has one field, and returns the index of its value. */
static int read_choice(struct call *call, const char *name, const char *const *choices,
                       struct error *err)
{
    const struct field fields[] = {{name, FIELD_CHOICE, 0, true, .choices = choices}, {0}};
    unsigned choice;

    TRY(json_read_fields(call->body, fields, &choice, err));
    return (int)choice;
}

static int put_action(struct call *call, struct error *err)
{
    TRY(read_choice(call, "action_type", (const char *[]){"InstanceStart", NULL}, err));
    return machine_boot(call->machine, err);
}

static int patch_vm(struct call *call, struct error *err)
{
    int resume = read_choice(call, "state", (const char *[]){"Paused", "Resumed", NULL}, err);

    TRY(resume);
    if (resume)
        machine_resume(call->machine);
    else
        machine_pause(call->machine);
    return 0;
}

enum {
    BEFORE_START = 1 << 0,
    AFTER_START = 1 << 1,
    ALWAYS = BEFORE_START | AFTER_START,
    BODY = 1 << 2,
};

static const struct route {
    const char *method, *path;
    unsigned flags;
    int (*run)(struct call *call, struct error *err);
} routes[] = {
    {"GET", "/", ALWAYS, get_instance},
    {"GET", "/vm/config", ALWAYS, get_config},
    {"GET", "/machine-config", ALWAYS, get_machine_config},
    {"PUT", "/machine-config", BEFORE_START | BODY, change_section},
    {"PATCH", "/machine-config", BEFORE_START | BODY, change_section},
    {"PUT", "/boot-source", BEFORE_START | BODY, change_section},
    {"PUT", "/vsock", BEFORE_START | BODY, change_section},
    {"PUT", "/entropy", BEFORE_START | BODY, change_section},
    {"PUT", "/balloon", BEFORE_START | BODY, change_section},
    {"PUT", "/drives/", BEFORE_START | BODY, put_drive},
    {"PUT", "/network-interfaces/", BEFORE_START | BODY, put_interface},
    {"PUT", "/descriptors/", ALWAYS, put_descriptor},
    {"PUT", "/actions", BEFORE_START | BODY, put_action},
    {"PATCH", "/vm", AFTER_START | BODY, patch_vm},
    {"PUT", "/snapshot/create", AFTER_START | BODY, route_create_snapshot},
    {"PUT", "/snapshot/stream", AFTER_START | BODY, route_stream_snapshot},
    {"PUT", "/snapshot/load", BEFORE_START | BODY, route_load_snapshot},
    {"PUT", "/layers/push", AFTER_START | BODY, route_push_layer},
    {"PUT", "/layers/merge", AFTER_START | BODY, route_merge_layers},
};

static const struct route *find_route(struct call *call)
{
    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        size_t length = strlen(route->path);
        bool takes_id = length > 1 && route->path[length - 1] == '/';

        call->id = text_after(call->request->path, route->path);
        if (call->id && takes_id == (call->id[0] != '\0') &&
            strcmp(call->request->method, route->method) == 0)
            return route;
    }
    return NULL;
}

static int dispatch(struct call *call, struct error *err)
{
    const struct http_request *request = call->request;
    const struct route *route = find_route(call);
    bool started = call->machine->state != MACHINE_NOT_STARTED;

    if (!route)
        return error_set(err, EINVAL, "there is no route %s %s", request->method, request->path);
    if (!(route->flags & (started ? AFTER_START : BEFORE_START)))
        return error_set(err, EINVAL, "%s %s is not allowed %s the machine has started",
                         request->method, request->path, started ? "after" : "before");
    if (route->flags & BODY && !(call->body = json_parse(request->body, request->body_size, err)))
        return -1;
    return route->run(call, err);
}

static json_t *describe_fault(const struct error *err)
{
    return json_pack("{ss ss* ss*}", "fault_message", err->message, "fault_hint",
                     err->hint[0] ? err->hint : NULL, "fault_kind",
                     err->code == EBADMSG ? "unusable_snapshot" : NULL);
}

struct http_response api_handle(void *context, struct http_request *request)
{
    struct api *api = context;
    struct call call = {.api = api, .machine = api->machine, .request = request};
    struct error err;
    bool failed = dispatch(&call, &err) < 0;
    AUTO_JSON *reply = failed ? describe_fault(&err) : call.reply;

    json_decref(call.body);
    return (struct http_response){
        .status = failed  ? 400
                  : reply ? 200
                          : 204,
        .body = reply ? json_dumps(reply, JSON_COMPACT) : NULL,
    };
}
