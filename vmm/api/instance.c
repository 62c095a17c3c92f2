/* The routes about the process, and about the machine as a whole. */
#include <errno.h>
#include <string.h>

#include "vmm/api/call.h"
#include "vmm/logger.h"
#include "vmm/paths.h"

int route_get_instance(struct call *call, struct error *err)
{
    enum machine_state state = call->machine->state;
    const char *name = state == MACHINE_NOT_STARTED ? "Not started"
                       : state == MACHINE_PAUSED    ? "Paused"
                                                    : "Running";

    (void)err;
    call->reply = json_pack("{ssssssss}", "app_name", "Dayfly", "id", call->api->instance_id,
                            "state", name, "vmm_version", call->api->version);
    return 0;
}

int route_get_version(struct call *call, struct error *err)
{
    (void)err;
    call->reply = json_pack("{ss}", "firecracker_version", FIRECRACKER_VERSION);
    return 0;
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

int route_put_action(struct call *call, struct error *err)
{
    enum {
        START,
        FLUSH_METRICS,
        PRESS_KEYS
    };
    static const char *const names[] = {"InstanceStart", "FlushMetrics", "SendCtrlAltDel", NULL};
    struct machine *machine = call->machine;
    bool started = machine->state != MACHINE_NOT_STARTED;
    int action = read_choice(call, "action_type", names, err);

    TRY(action);
    if (started == (action == START))
        return error_set(err, EINVAL, "%s is not allowed %s the machine has started", names[action],
                         started ? "after" : "before");
    if (action == START)
        return machine_boot(machine, err);
    if (action == FLUSH_METRICS)
        return metrics_flush(&call->api->metrics, machine, err);
    TRY(keyboard_press_ctrl_alt_del(&machine->keyboard, err));
    machine_signal_keys(machine);
    return 0;
}

int route_patch_vm(struct call *call, struct error *err)
{
    int resume = read_choice(call, "state", (const char *[]){"Paused", "Resumed", NULL}, err);

    TRY(resume);
    call->latency = resume ? "resume_vm" : "pause_vm";
    if (resume)
        machine_resume(call->machine);
    else
        machine_pause(call->machine);
    return 0;
}

int route_put_descriptor(struct call *call, struct error *err)
{
    struct fd_list *sent = &call->request->fds;

    if (sent->count != 1)
        return error_set(err, EINVAL, "send exactly one descriptor with the request");
    return path_name_descriptor(call->id, sent->fds[--sent->count], err);
}

int route_put_logger(struct call *call, struct error *err)
{
    return logger_configure(call->body, err);
}

int route_put_metrics(struct call *call, struct error *err)
{
    return metrics_configure(&call->api->metrics, call->body, err);
}

int route_put_serial(struct call *call, struct error *err)
{
    return machine_configure_serial(call->machine, call->body, err);
}

static int check_mmds(const struct machine *machine, struct error *err)
{
    if (machine->state != MACHINE_NOT_STARTED && !machine->config.mmds.interfaces &&
        !machine->mmds.data)
        return error_set(err, EINVAL, "the machine was started without a metadata service");
    return 0;
}

int route_get_mmds(struct call *call, struct error *err)
{
    json_t *data = call->machine->mmds.data;

    TRY(check_mmds(call->machine, err));
    call->format = call->machine->mmds.format;
    call->reply = data && !json_is_null(data) ? json_incref(data) : json_object();
    return 0;
}

int route_change_mmds(struct call *call, struct error *err)
{
    const struct http_request *request = call->request;
    struct mmds *mmds = &call->machine->mmds;

    TRY(check_mmds(call->machine, err));

    AUTO_JSON *data = json_parse_value(request->body, request->body_size, err);
    if (!data)
        return -1;
    if ((strcmp(request->method, "PUT") == 0 ? mmds_put : mmds_patch)(mmds, data, err) == 0)
        return 0;
    call->too_large = err->code == EFBIG;
    return -1;
}
