/* Reports the description in Firecracker's format. With a kernel set, it is a valid config file. */
#include "vmm/config.h"

#define NUMBER(value) ((json_int_t)(value))

static json_t *number_or_null(uint64_t value)
{
    return value ? json_integer(NUMBER(value)) : json_null();
}

json_t *config_describe_bucket(const struct bucket_options *bucket)
{
    if (!bucket_limits(bucket))
        return json_null();
    return json_pack("{sI so sI}", "size", NUMBER(bucket->size), "one_time_burst",
                     number_or_null(bucket->burst), "refill_time", NUMBER(bucket->refill_ms));
}

static json_t *describe_limiter(const struct limiter_options *options)
{
    struct limiter limiter = limiter_make(options);

    if (!limiter_limits(&limiter))
        return json_null();
    return json_pack("{so so}", "bandwidth",
                     config_describe_bucket(&options->buckets[BUCKET_BYTES]), "ops",
                     config_describe_bucket(&options->buckets[BUCKET_OPERATIONS]));
}

static json_t *describe_machine(const struct config *config)
{
    return json_pack("{sI sI sb sb ss ss* so*}", "vcpu_count", NUMBER(config->vcpu_count),
                     "mem_size_mib", NUMBER(config->memory_mib), "smt", config->smt,
                     "track_dirty_pages", config->track_dirty_pages, "huge_pages",
                     page_size_names[config->page_size], "cpu_level",
                     config->cpu_level == CPU_HOST ? NULL : cpu_level_names[config->cpu_level],
                     "split_windows", config->split_windows ? json_true() : NULL);
}

static json_t *describe_boot(const struct config *config)
{
    return json_pack("{ss ss? ss?}", "kernel_image_path", config->kernel_path ?: "", "initrd_path",
                     config->initrd_path, "boot_args", config->boot_args);
}

static json_t *describe_drives(const struct config *config)
{
    json_t *list = json_array();

    for (const struct drive_config *drive = config->drives;
         drive < config->drives + config->drive_count; drive++) {
        json_array_append_new(
            list, json_pack("{ss ss? sb ss sb ss so ss sn sO* ss*}", "drive_id", drive->id,
                            "partuuid", drive->partuuid, "is_root_device", drive->is_root,
                            "cache_type", cache_type_names[drive->cache_type], "is_read_only",
                            drive->read_only, "path_on_host", drive->path, "rate_limiter",
                            describe_limiter(&drive->limiter), "io_engine",
                            io_engine_names[drive->io_engine], "socket", "layers", drive->layers,
                            "top", drive->top));
    }
    return list;
}

static json_t *describe_interfaces(const struct config *config)
{
    json_t *list = json_array();

    for (const struct interface_config *one = config->interfaces;
         one < config->interfaces + config->interface_count; one++) {
        json_array_append_new(
            list, json_pack("{ss ss ss? so so so}", "iface_id", one->id, "host_dev_name", one->tap,
                            "guest_mac", one->mac, "mtu", number_or_null(one->mtu),
                            "rx_rate_limiter", describe_limiter(&one->receive_limiter),
                            "tx_rate_limiter", describe_limiter(&one->transmit_limiter)));
    }
    return list;
}

static json_t *describe_vsock(const struct config *config)
{
    if (!config->vsock_path)
        return json_null();
    return json_pack("{sI ss}", "guest_cid", NUMBER(config->guest_cid), "uds_path",
                     config->vsock_path);
}

static json_t *describe_entropy(const struct config *config)
{
    if (!config->has_entropy)
        return json_null();
    return json_pack("{so}", "rate_limiter", describe_limiter(&config->entropy_limiter));
}

static json_t *describe_balloon(const struct config *config)
{
    const struct balloon_config *balloon = &config->balloon;

    if (!config->has_balloon)
        return json_null();
    return json_pack("{sI sb sI sb sb}", "amount_mib", NUMBER(balloon->mib), "deflate_on_oom",
                     balloon->deflate_on_oom, "stats_polling_interval_s",
                     NUMBER(balloon->polling_seconds), "free_page_hinting", false,
                     "free_page_reporting", balloon->free_page_reporting);
}

static json_t *describe_mmds(const struct config *config)
{
    const struct mmds_config *mmds = &config->mmds;

    if (!mmds->interfaces)
        return json_null();
    return json_pack("{ss sO ss sb}", "version", mmds_version_names[mmds->version],
                     "network_interfaces", mmds->interfaces, "ipv4_address", mmds->address_text,
                     "imds_compat", mmds->imds_compat);
}

json_t *config_describe(const struct config *config)
{
    static const struct {
        const char *name;
        json_t *(*describe)(const struct config *config);
    } sections[] = {
        {"machine-config", describe_machine},
        {"boot-source", describe_boot},
        {"drives", describe_drives},
        {"network-interfaces", describe_interfaces},
        {"vsock", describe_vsock},
        {"entropy", describe_entropy},
        {"balloon", describe_balloon},
        {"mmds-config", describe_mmds},
    };
    json_t *document = json_pack("{sn s[] sn}", "cpu-config", "pmem", "memory-hotplug");

    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        json_object_set_new(document, sections[i].name, sections[i].describe(config));
    return document;
}
