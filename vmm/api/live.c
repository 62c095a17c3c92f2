/* The routes that change the devices of a machine that has started. Each changes the description
 * too, so that a snapshot has the change. */
#include <errno.h>

#include "virtio/net.h"
#include "vmm/api/call.h"
#include "vmm/stacks.h"

/* The fields of a PATCH body. Their values are validated as part of the new description. */
struct patch {
    const char *id, *path;
    struct limiter_options limiters[DEVICE_LIMITERS_MAX];
    uint64_t number;
};

#define IN_PATCH(member) offsetof(struct patch, member)

/* Copies into the body each old bucket that it omits, so that the bucket stays as it is. Returns a
 * bit for each bucket that the body does set. */
static unsigned keep_other_buckets(json_t *body, const char *key, const struct limiter_options *old)
{
    json_t *limiter = json_object_get(body, key);
    unsigned given = 0;

    for (unsigned kind = 0; limiter && kind < BUCKET_KINDS; kind++) {
        const char *name = limiter_fields[kind].name;

        if (json_is_object(json_object_get(limiter, name)))
            given |= 1U << kind;
        else
            json_object_set_new(limiter, name, config_describe_bucket(&old->buckets[kind]));
    }
    return given;
}

static void set_buckets(struct device *device, unsigned queue, unsigned given,
                        const struct patch *patch)
{
    for (unsigned kind = 0; kind < BUCKET_KINDS; kind++) {
        if (given >> kind & 1)
            device_set_bucket(device, queue, kind, &patch->limiters[queue].buckets[kind]);
    }
}

static int read_patch(struct call *call, const struct field *fields, struct patch *patch,
                      struct error *err)
{
    TRY(json_read_fields(call->body, fields, patch, err));
    call_drop_nulls(call->body);
    return 0;
}

int route_patch_drive(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        {"drive_id", FIELD_STRING, IN_PATCH(id), true, 1, PATH_MAX - 1},
        {"path_on_host", FIELD_STRING, IN_PATCH(path), false, 1, PATH_MAX - 1},
        {"rate_limiter", FIELD_NESTED, IN_PATCH(limiters[0]), .fields = limiter_fields},
        {0},
    };
    AUTO(config_free) struct config next = config_copy(&call->machine->config);
    struct patch patch = {0};

    TRY(read_patch(call, fields, &patch, err));
    TRY(call_check_id(call, "drive_id", "drive", err));
    if (json_object_size(call->body) == 1)
        return error_set(err, EINVAL, "give \"path_on_host\" or \"rate_limiter\"");

    int place = config_find_drive(&next, patch.id, err);
    TRY(place);

    struct device *device = call->machine->devices.each[place];
    unsigned given = keep_other_buckets(call->body, "rate_limiter", &next.drives[place].limiter);
    TRY(config_change_drive(&next, call->body, CONFIG_MERGE, err));
    if (patch.path)
        TRY(stacks_swap_image(device, &next.drives[place], err));
    set_buckets(device, 0, given, &patch);
    config_move(&call->machine->config, &next);
    return 0;
}

int route_patch_interface(struct call *call, struct error *err)
{
    static const struct field fields[] = {
        {"iface_id", FIELD_STRING, IN_PATCH(id), true, 1, PATH_MAX - 1},
        {"rx_rate_limiter", FIELD_NESTED, IN_PATCH(limiters[NET_RECEIVE]),
         .fields = limiter_fields},
        {"tx_rate_limiter", FIELD_NESTED, IN_PATCH(limiters[NET_TRANSMIT]),
         .fields = limiter_fields},
        {0},
    };
    struct config *config = &call->machine->config;
    struct patch patch = {0};

    TRY(read_patch(call, fields, &patch, err));
    TRY(call_check_id(call, "iface_id", "interface", err));

    int place = config_find_interface(config, patch.id, err);
    TRY(place);

    const struct interface_config *old = &config->interfaces[place];
    unsigned receive = keep_other_buckets(call->body, "rx_rate_limiter", &old->receive_limiter);
    unsigned transmit = keep_other_buckets(call->body, "tx_rate_limiter", &old->transmit_limiter);
    TRY(config_change_interface(config, call->body, CONFIG_MERGE, err));
    set_buckets(call->machine->devices.interfaces[place], NET_RECEIVE, receive, &patch);
    set_buckets(call->machine->devices.interfaces[place], NET_TRANSMIT, transmit, &patch);
    return 0;
}

static int change_balloon(struct call *call, const char *key, struct error *err)
{
    const struct field fields[] = {{key, FIELD_NUMBER, IN_PATCH(number), true, 0, UINT32_MAX}, {0}};
    AUTO(config_free) struct config next = config_copy(&call->machine->config);
    struct machine *machine = call->machine;
    struct patch patch;

    TRY(read_patch(call, fields, &patch, err));
    TRY(config_change_section(&next, "balloon", call->body, CONFIG_MERGE, err));
    if (!next.balloon.polling_seconds != !machine->config.balloon.polling_seconds)
        return error_set(err, EINVAL, "statistics cannot be turned on or off after the start");
    if (!device_is_active(machine->devices.balloon))
        return error_set(err, EBUSY, "the guest has no driver running for the balloon");
    config_move(&machine->config, &next);
    balloon_set_goals(machine->devices.balloon, devices_balloon_goals(&machine->config));
    return 0;
}

int route_patch_balloon(struct call *call, struct error *err)
{
    return change_balloon(call, "amount_mib", err);
}

int route_patch_statistics(struct call *call, struct error *err)
{
    return change_balloon(call, "stats_polling_interval_s", err);
}

int route_get_statistics(struct call *call, struct error *err)
{
    /* The names are indexed by virtio's tags. */
    static const char *const names[BALLOON_STATISTICS_MAX] = {
        "swap_in",          "swap_out",    "major_faults",
        "minor_faults",     "free_memory", "total_memory",
        "available_memory", "disk_caches", "hugetlb_allocations",
        "hugetlb_failures", "oom_kill",    "alloc_stall",
        "async_scan",       "direct_scan", "async_reclaim",
        "direct_reclaim",
    };
    const struct config *config = &call->machine->config;

    if (!config->balloon.polling_seconds)
        return error_set(err, EINVAL, "the machine has no balloon with statistics");

    const struct balloon_report *news = balloon_report(call->machine->devices.balloon);
    call->reply = json_pack("{sI sI sI sI}", "target_pages",
                            (json_int_t)devices_balloon_goals(config).pages, "actual_pages",
                            (json_int_t)news->pages, "target_mib", (json_int_t)config->balloon.mib,
                            "actual_mib", (json_int_t)(news->pages * PAGE_BYTES / MIB));
    for (unsigned tag = 0; tag < BALLOON_STATISTICS_MAX; tag++) {
        if (news->known >> tag & 1)
            json_object_set_new(call->reply, names[tag],
                                json_integer((json_int_t)MIN(news->statistics[tag], INT64_MAX)));
    }
    return 0;
}
