/* The routes that describe a machine. Each section of the description is named after its route. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "vmm/api/call.h"

int call_check_id(const struct call *call, const char *key, const char *noun, struct error *err)
{
    const char *id = json_string_value(json_object_get(call->body, key));

    if (id && strcmp(id, call->id) != 0)
        return error_set(err, EINVAL, "the path names %s %s, but the body %s", noun, call->id, id);
    if (!text_is_name(call->id, ID_MAX, "_"))
        return error_set(err, EINVAL, "an id in a path has only letters, digits and underscores");
    return 0;
}

void call_drop_nulls(json_t *object)
{
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(object, next, key, value)
    {
        if (json_is_null(value))
            json_object_del(object, key);
    }
}

static const char *section_of(const struct call *call)
{
    return strcmp(call->path, "/mmds/config") == 0 ? "mmds-config" : call->path + 1;
}

int route_get_config(struct call *call, struct error *err)
{
    (void)err;
    call->reply = config_describe(&call->machine->config);
    json_object_set_new(call->reply, "logger", json_null());
    json_object_set_new(call->reply, "metrics", json_null());
    return 0;
}

int route_get_section(struct call *call, struct error *err)
{
    AUTO_JSON *all = config_describe(&call->machine->config);
    json_t *section = json_object_get(all, section_of(call));

    if (!json_is_object(section))
        return error_set(err, EINVAL, "the machine has no %s", section_of(call));
    call->reply = json_incref(section);
    return 0;
}

static int adopt(struct machine *machine, struct config *next, struct error *err)
{
    TRY(claims_update(&machine->claims, &machine->config, next, err));
    config_move(&machine->config, next);
    return 0;
}

static bool has(const struct call *call, const char *key)
{
    return json_is_string(json_object_get(call->body, key));
}

static int change_section(struct call *call, enum config_change change, struct error *err)
{
    AUTO(config_free) struct config next = config_copy(&call->machine->config);

    TRY(config_change_section(&next, section_of(call), call->body, change, err));
    call->deprecated =
        has(call, "vsock_id") || has(call, "cpu_template") ||
        (next.mmds.version == MMDS_V1 && json_object_get(call->body, "network_interfaces"));
    return adopt(call->machine, &next, err);
}

int route_put_section(struct call *call, struct error *err)
{
    return change_section(call, CONFIG_REPLACE, err);
}

int route_patch_machine(struct call *call, struct error *err)
{
    call_drop_nulls(call->body);
    if (json_object_size(call->body) == 0)
        return error_set(err, EINVAL, "the body names nothing to change");
    return change_section(call, CONFIG_MERGE, err);
}

int route_put_drive(struct call *call, struct error *err)
{
    AUTO(config_free) struct config next = config_copy(&call->machine->config);

    TRY(call_check_id(call, "drive_id", "drive", err));
    TRY(config_change_drive(&next, call->body, CONFIG_REPLACE, err));
    return adopt(call->machine, &next, err);
}

int route_put_interface(struct call *call, struct error *err)
{
    AUTO(config_free) struct config next = config_copy(&call->machine->config);

    TRY(call_check_id(call, "iface_id", "interface", err));
    TRY(config_change_interface(&next, call->body, CONFIG_REPLACE, err));
    return adopt(call->machine, &next, err);
}

/* Only a CPU template that changes nothing is accepted, so the result is not stored. */
int route_put_cpu_config(struct call *call, struct error *err)
{
    AUTO(config_free) struct config next = config_copy(&call->machine->config);

    return config_change_section(&next, section_of(call), call->body, CONFIG_REPLACE, err);
}
