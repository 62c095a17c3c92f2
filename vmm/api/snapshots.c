/* The routes for snapshots and layers. */
#include <errno.h>

#include "vmm/api/call.h"
#include "vmm/snapshot.h"
#include "vmm/stacks.h"

struct snapshot_call {
    struct restore_options options;
    struct stack_change change;
    json_t *backend;
    unsigned choice;
    bool resume, redo, track_by_old_name;
};

#define IN_CALL(member) offsetof(struct snapshot_call, member)
#define PATH_FIELD(name, member, required)                             \
    {                                                                  \
        name, FIELD_STRING, IN_CALL(member), required, 1, PATH_MAX - 1 \
    }

static int check_paused(const struct machine *machine, struct error *err)
{
    if (machine->state != MACHINE_PAUSED)
        return error_set(err, EBUSY, "cannot save the snapshot: pause the machine first");
    return 0;
}

int route_create_snapshot(struct call *call, struct error *err)
{
    static const char *const types[] = {"Full", "Diff", NULL};
    static const struct field fields[] = {
        PATH_FIELD("snapshot_path", options.state_path, true),
        PATH_FIELD("mem_file_path", options.memory_path, true),
        {"snapshot_type", FIELD_CHOICE, IN_CALL(choice), .choices = types},
        {0},
    };
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    TRY(check_paused(call->machine, err));
    call->latency = asked.choice ? "diff_create_snapshot" : "full_create_snapshot";
    return snapshot_save(call->machine, asked.options.state_path, asked.options.memory_path,
                         asked.choice, err);
}

int route_stream_snapshot(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        PATH_FIELD("snapshot_path", options.state_path, true),
        PATH_FIELD("mem_pipe_path", options.memory_path, true),
        {"redo", FIELD_BOOL, IN_CALL(redo)},
        {"resume_vm", FIELD_BOOL, IN_CALL(resume)},
        {0},
    };
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    TRY(check_paused(call->machine, err));
    TRY(snapshot_stream(call->machine, asked.options.state_path, asked.options.memory_path,
                        asked.redo, err));
    if (asked.resume)
        machine_resume(call->machine);
    return 0;
}

/* Validates an override and discards its values. Every field must be a pointer at offset 0. */
static int check_override(const char *name, json_t *override, const struct field *fields,
                          struct error *err)
{
    void *unused;

    return json_read_fields(override, fields, &unused, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

/* An override may change only a device's files on the host, because the guest has already seen its
 * other settings. */
static int check_overrides(const struct restore_options *options, struct error *err)
{
    static const struct field drive_fields[] = {
        {"drive_id", FIELD_STRING, .required = true, .max = PATH_MAX},
        {"path_on_host", FIELD_STRING, .max = PATH_MAX},
        {"layers", FIELD_STRINGS, .max = PATH_MAX},
        {"top", FIELD_STRING, .max = PATH_MAX},
        {0},
    };
    static const struct field interface_fields[] = {
        {"iface_id", FIELD_STRING, .required = true, .max = PATH_MAX},
        {"host_dev_name", FIELD_STRING, .required = true, .max = PATH_MAX},
        {0},
    };
    static const struct field vsock_fields[] = {
        {"uds_path", FIELD_STRING, .required = true, .max = PATH_MAX},
        {0},
    };

    for (size_t i = 0; i < json_array_size(options->drives); i++)
        TRY(check_override("drive_overrides", json_array_get(options->drives, i), drive_fields,
                           err));
    for (size_t i = 0; i < json_array_size(options->interfaces); i++)
        TRY(check_override("network_overrides", json_array_get(options->interfaces, i),
                           interface_fields, err));
    return options->vsock ? check_override("vsock_override", options->vsock, vsock_fields, err) : 0;
}

int route_load_snapshot(struct call *call, struct error *err)
{
    static const char *const backends[] = {"File", "Uffd", NULL};
    static const struct field backend_fields[] = {
        {"backend_type", FIELD_CHOICE, IN_CALL(choice), true, .choices = backends},
        PATH_FIELD("backend_path", options.memory_path, true),
        {0},
    };
    static const struct field fields[] = {
        PATH_FIELD("snapshot_path", options.state_path, true),
        PATH_FIELD("mem_file_path", options.memory_path, false),
        {"mem_backend", FIELD_OBJECT, IN_CALL(backend)},
        {"mem_layers", FIELD_STRINGS, IN_CALL(options.memory_layers), .max = STACK_LAYERS_MAX},
        PATH_FIELD("mem_huge_layer", options.huge_layer_path, false),
        PATH_FIELD("mem_layer_writer", options.writer_path, false),
        {"track_dirty_pages", FIELD_BOOL, IN_CALL(options.track_dirty_pages)},
        {"enable_diff_snapshots", FIELD_BOOL, IN_CALL(track_by_old_name)},
        {"clock_realtime", FIELD_BOOL, IN_CALL(options.clock_catches_up)},
        {"resume_vm", FIELD_BOOL, IN_CALL(resume)},
        {"drive_overrides", FIELD_ARRAY, IN_CALL(options.drives), .max = DEVICES_MAX},
        {"network_overrides", FIELD_ARRAY, IN_CALL(options.interfaces), .max = DEVICES_MAX},
        {"vsock_override", FIELD_OBJECT, IN_CALL(options.vsock)},
        {0},
    };
    const struct config *config = &call->machine->config;
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    if (!asked.backend == !asked.options.memory_path)
        return error_set(err, EINVAL, "give either \"mem_backend\" or \"mem_file_path\"");
    if (asked.backend)
        TRY(json_read_fields(asked.backend, backend_fields, &asked, err));
    asked.options.paged = asked.choice;
    asked.options.track_dirty_pages |= asked.track_by_old_name;
    if (asked.options.paged && json_array_size(asked.options.memory_layers) > 0)
        return error_set(err, EINVAL, "\"mem_layers\" needs the \"File\" backend");
    if (asked.options.paged && asked.options.huge_layer_path)
        return error_set(err, EINVAL, "\"mem_huge_layer\" needs the \"File\" backend");
    if (asked.options.writer_path && json_array_size(asked.options.memory_layers) == 0)
        return error_set(err, EINVAL, "\"mem_layer_writer\" needs \"mem_layers\"");
    TRY(check_overrides(&asked.options, err));
    if (json_object_size(config->document) > 0)
        return error_set(err, EINVAL, "a snapshot describes its own machine, so load it first");

    call->deprecated = !asked.backend || asked.track_by_old_name;
    call->latency = "load_snapshot";
    TRY(snapshot_restore(call->machine, &asked.options, err));
    if (asked.resume)
        machine_resume(call->machine);
    return 0;
}

int route_map_top(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        PATH_FIELD("drive_id", change.drive_id, true),
        PATH_FIELD("map", change.map, false),
        {0},
    };
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    return stacks_set_map(&call->machine->devices, &call->machine->config, &asked.change, err);
}

int route_push_layer(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        PATH_FIELD("drive_id", change.drive_id, true),
        PATH_FIELD("layer", change.layer, true),
        PATH_FIELD("top", change.top, true),
        PATH_FIELD("map", change.map, false),
        {0},
    };
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    return stacks_push_top(&call->machine->devices, &call->machine->config, &asked.change, err);
}

int route_merge_layers(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        PATH_FIELD("drive_id", change.drive_id, true),
        PATH_FIELD("layer", change.layer, true),
        {"first", FIELD_NUMBER, IN_CALL(change.first), true, 0, STACK_LAYERS_MAX - 1},
        {"count", FIELD_NUMBER, IN_CALL(change.count), true, 1, STACK_LAYERS_MAX},
        {0},
    };
    struct snapshot_call asked = {0};

    TRY(json_read_fields(call->body, fields, &asked, err));
    return stacks_merge(&call->machine->devices, &call->machine->config, &asked.change, err);
}
