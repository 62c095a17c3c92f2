#include "vmm/config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/document.h"
#include "base/text.h"
#include "snapshot/stack.h"

#define POLLING_SECONDS_MAX UINT16_MAX
#define MTU_MIN 68
#define MMDS_ADDRESS "169.254.169.254"

const char *const cache_type_names[] = {"Unsafe", "Writeback", NULL};
const char *const io_engine_names[] = {"Sync", "Async", NULL};
const char *const page_size_names[] = {"None", "2M", NULL};
const char *const mmds_version_names[] = {"V1", "V2", NULL};

#define IN_CONFIG(member) offsetof(struct config, member)
#define IN_DRIVE(member) offsetof(struct drive_config, member)
#define IN_INTERFACE(member) offsetof(struct interface_config, member)
#define IN_SECTIONS(member) offsetof(struct sections, member)

struct sections {
    json_t *machine, *boot, *drives, *interfaces, *vsock, *entropy, *balloon, *mmds;
};

const struct field bucket_fields[] = {
    {"size", FIELD_NUMBER, offsetof(struct bucket_options, size), true, 0, INT64_MAX},
    {"refill_time", FIELD_NUMBER, offsetof(struct bucket_options, refill_ms), true, 0, INT64_MAX},
    {"one_time_burst", FIELD_NUMBER, offsetof(struct bucket_options, burst), false, 0, INT64_MAX},
    {0},
};

const struct field limiter_fields[] = {
    {"bandwidth", FIELD_NESTED, offsetof(struct limiter_options, buckets[BUCKET_BYTES]),
     .fields = bucket_fields},
    {"ops", FIELD_NESTED, offsetof(struct limiter_options, buckets[BUCKET_OPERATIONS]),
     .fields = bucket_fields},
    {0},
};

static const struct field section_fields[] = {
    {"machine-config", FIELD_OBJECT, IN_SECTIONS(machine)},
    {"boot-source", FIELD_OBJECT, IN_SECTIONS(boot)},
    {"drives", FIELD_ARRAY, IN_SECTIONS(drives), .max = DEVICES_MAX},
    {"network-interfaces", FIELD_ARRAY, IN_SECTIONS(interfaces), .max = DEVICES_MAX},
    {"vsock", FIELD_OBJECT, IN_SECTIONS(vsock)},
    {"entropy", FIELD_OBJECT, IN_SECTIONS(entropy)},
    {"balloon", FIELD_OBJECT, IN_SECTIONS(balloon)},
    {"mmds-config", FIELD_OBJECT, IN_SECTIONS(mmds)},
    {"cpu-config", FIELD_LEFT_OUT, .feature = "CPU templates"},
    {"pmem", FIELD_LEFT_OUT, .feature = "pmem devices"},
    {"memory-hotplug", FIELD_LEFT_OUT, .feature = "memory hotplug"},
    {0},
};

static const struct field machine_fields[] = {
    {"vcpu_count", FIELD_NUMBER, IN_CONFIG(vcpu_count), true, 1, VCPUS_MAX},
    {"mem_size_mib", FIELD_NUMBER, IN_CONFIG(memory_mib), true, 1, MEMORY_MIB_MAX},
    {"smt", FIELD_BOOL, IN_CONFIG(smt)},
    {"track_dirty_pages", FIELD_BOOL, IN_CONFIG(track_dirty_pages)},
    {"huge_pages", FIELD_CHOICE, IN_CONFIG(page_size), .choices = page_size_names},
    {"cpu_level", FIELD_CHOICE, IN_CONFIG(cpu_level), .choices = cpu_level_names},
    {"split_windows", FIELD_BOOL, IN_CONFIG(split_windows)},
    {"cpu_template", FIELD_LEFT_OUT, .feature = "CPU templates"},
    {0},
};

static const struct field boot_fields[] = {
    {"kernel_image_path", FIELD_STRING, IN_CONFIG(kernel_path), true, 1, PATH_MAX - 1},
    {"initrd_path", FIELD_STRING, IN_CONFIG(initrd_path), false, 1, PATH_MAX - 1},
    {"boot_args", FIELD_STRING, IN_CONFIG(boot_args), false, 0, BOOT_ARGS_MAX},
    {0},
};

static const struct field drive_fields[] = {
    {"drive_id", FIELD_STRING, IN_DRIVE(id), true, 1, ID_MAX},
    {"socket", FIELD_LEFT_OUT, .feature = "vhost-user drives"},
    {"path_on_host", FIELD_STRING, IN_DRIVE(path), true, 1, PATH_MAX - 1},
    {"is_root_device", FIELD_BOOL, IN_DRIVE(is_root), true},
    {"is_read_only", FIELD_BOOL, IN_DRIVE(read_only)},
    {"partuuid", FIELD_STRING, IN_DRIVE(partuuid), false, 0, ID_MAX},
    {"cache_type", FIELD_CHOICE, IN_DRIVE(cache_type), .choices = cache_type_names},
    {"io_engine", FIELD_CHOICE, IN_DRIVE(io_engine), .choices = io_engine_names},
    {"rate_limiter", FIELD_NESTED, IN_DRIVE(limiter), .fields = limiter_fields},
    {"layers", FIELD_STRINGS, IN_DRIVE(layers), .max = STACK_LAYERS_MAX},
    {"top", FIELD_STRING, IN_DRIVE(top), false, 1, PATH_MAX - 1},
    {0},
};

static const struct field interface_fields[] = {
    {"iface_id", FIELD_STRING, IN_INTERFACE(id), true, 1, ID_MAX},
    {"host_dev_name", FIELD_STRING, IN_INTERFACE(tap), true, 1, PATH_MAX - 1},
    {"guest_mac", FIELD_STRING, IN_INTERFACE(mac), false, 1, ID_MAX},
    {"mtu", FIELD_NUMBER, IN_INTERFACE(mtu), false, MTU_MIN, UINT16_MAX},
    {"rx_rate_limiter", FIELD_NESTED, IN_INTERFACE(receive_limiter), .fields = limiter_fields},
    {"tx_rate_limiter", FIELD_NESTED, IN_INTERFACE(transmit_limiter), .fields = limiter_fields},
    {0},
};

static const struct field vsock_fields[] = {
    {"guest_cid", FIELD_NUMBER, IN_CONFIG(guest_cid), true, 3, UINT32_MAX - 1},
    {"uds_path", FIELD_STRING, IN_CONFIG(vsock_path), true, 1, PATH_MAX - 1},
    {"vsock_id", FIELD_STRING, IN_CONFIG(vsock_id), false, 0, PATH_MAX - 1},
    {0},
};

static const struct field entropy_fields[] = {
    {"rate_limiter", FIELD_NESTED, IN_CONFIG(entropy_limiter), .fields = limiter_fields},
    {0},
};

static const struct field balloon_fields[] = {
    {"amount_mib", FIELD_NUMBER, IN_CONFIG(balloon.mib), true, 0, MEMORY_MIB_MAX},
    {"deflate_on_oom", FIELD_BOOL, IN_CONFIG(balloon.deflate_on_oom), true},
    {"stats_polling_interval_s", FIELD_NUMBER, IN_CONFIG(balloon.polling_seconds),
     .max = POLLING_SECONDS_MAX},
    {"free_page_reporting", FIELD_BOOL, IN_CONFIG(balloon.free_page_reporting)},
    {"free_page_hinting", FIELD_LEFT_OUT, .feature = "free page hinting; use its reporting"},
    {0},
};

static const struct field mmds_fields[] = {
    {"network_interfaces", FIELD_STRINGS, IN_CONFIG(mmds.interfaces), true, .max = DEVICES_MAX},
    {"version", FIELD_CHOICE, IN_CONFIG(mmds.version), .choices = mmds_version_names},
    {"ipv4_address", FIELD_STRING, IN_CONFIG(mmds.address_text), false, 1, ID_MAX},
    {"imds_compat", FIELD_BOOL, IN_CONFIG(mmds.imds_compat)},
    {0},
};

static int read_section(const char *name, json_t *section, const struct field *fields,
                        struct config *config, struct error *err)
{
    if (section && json_read_fields(section, fields, config, err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

int config_find_drive(const struct config *config, const char *id, struct error *err)
{
    for (unsigned i = 0; i < config->drive_count; i++) {
        if (strcmp(config->drives[i].id, id) == 0)
            return (int)i;
    }
    return error_set(err, EINVAL, "the machine has no drive %s", id);
}

int config_find_interface(const struct config *config, const char *id, struct error *err)
{
    for (unsigned i = 0; i < config->interface_count; i++) {
        if (strcmp(config->interfaces[i].id, id) == 0)
            return (int)i;
    }
    return error_set(err, EINVAL, "the machine has no interface %s", id);
}

static int check_id(const char *id, struct error *err)
{
    if (!text_is_name(id, ID_MAX, "_-."))
        return error_set(err, EINVAL, "an id has only letters, digits and \"_-.\"");
    return 0;
}

static int check_drive(const struct config *config, const struct drive_config *drive,
                       struct error *err)
{
    TRY(check_id(drive->id, err));
    if (drive->partuuid && drive->partuuid[0] && !text_is_name(drive->partuuid, ID_MAX, "-/="))
        return error_set(err, EINVAL, "\"partuuid\" has only letters, digits and \"-/=\"");
    if (drive->read_only && drive->top)
        return error_set(err, EINVAL, "a read-only drive takes no \"top\"");
    if (!drive->read_only && !drive->top && json_array_size(drive->layers) > 0)
        return error_set(err, EINVAL, "layers are frozen, so a writable drive needs a \"top\"");

    for (unsigned i = 0; i < config->drive_count; i++) {
        if (strcmp(config->drives[i].id, drive->id) == 0)
            return error_set(err, EINVAL, "another drive has this id");
        if (config->drives[i].is_root && drive->is_root)
            return error_set(err, EINVAL, "drive %s is the root already", config->drives[i].id);
    }
    return 0;
}

static int add_drive(struct config *config, json_t *object, struct error *err)
{
    struct drive_config drive = {0};

    if (json_read_fields(object, drive_fields, &drive, err) < 0 ||
        check_drive(config, &drive, err) < 0)
        return error_wrap(err, "drive%s%s", drive.id ? " " : "", drive.id ? drive.id : "");

    unsigned place = drive.is_root ? 0 : config->drive_count;
    memmove(&config->drives[place + 1], &config->drives[place],
            (config->drive_count++ - place) * sizeof drive);
    config->drives[place] = drive;
    return 0;
}

static int add_interface(struct config *config, json_t *object, struct error *err)
{
    struct interface_config *interface = &config->interfaces[config->interface_count++];
    uint8_t mac[6];

    TRY(json_read_fields(object, interface_fields, interface, err));
    TRY(check_id(interface->id, err));
    if (interface->mac && !text_to_mac(interface->mac, mac))
        return error_set(err, EINVAL, "\"guest_mac\" must be such as 02:00:00:00:00:01");
    for (const struct interface_config *other = config->interfaces; other < interface; other++) {
        if (strcmp(other->id, interface->id) == 0)
            return error_set(err, EINVAL, "another interface has the id %s", interface->id);
    }
    return 0;
}

/* RFC 3927 reserves the first and the last 256 addresses of the link-local range. */
static bool is_link_local(uint32_t address)
{
    return ntohl(address) >= 0xa9fe0100 && ntohl(address) < 0xa9feff00;
}

static int connect_mmds(struct config *config, struct error *err)
{
    struct mmds_config *mmds = &config->mmds;

    if (inet_pton(AF_INET, mmds->address_text, &mmds->address) != 1 ||
        !is_link_local(mmds->address))
        return error_set(err, EINVAL,
                         "\"ipv4_address\" must be from 169.254.1.0 to 169.254.254.255");
    if (json_array_size(mmds->interfaces) == 0)
        return error_set(err, EINVAL, "\"network_interfaces\" must name at least one");
    for (size_t i = 0; i < json_array_size(mmds->interfaces); i++) {
        int place = config_find_interface(
            config, json_string_value(json_array_get(mmds->interfaces, i)), err);

        TRY(place);
        config->interfaces[place].has_mmds = true;
    }
    return 0;
}

static int check_machine(const struct config *config, struct error *err)
{
    if (config->smt && config->vcpu_count > 1 && config->vcpu_count % 2 != 0)
        return error_set(err, EINVAL, "with \"smt\", \"vcpu_count\" must be 1 or even");
    if (config->page_size == PAGES_HUGE && config->memory_mib % 2 != 0)
        return error_set(err, EINVAL, "with huge pages, \"mem_size_mib\" must be even");
    if (config->balloon.mib > config->memory_mib)
        return error_set(err, EINVAL,
                         "a balloon of %" PRIu64 " MiB does not fit in %" PRIu64 " MiB of memory",
                         config->balloon.mib, config->memory_mib);
    if (config->drive_count + config->interface_count + !!config->vsock_path + config->has_entropy +
            config->has_balloon >
        DEVICES_MAX)
        return error_set(err, EINVAL, "a machine has at most %d devices", DEVICES_MAX);
    return 0;
}

int config_load(struct config *config, json_t *document, struct error *err)
{
    struct config next = {.vcpu_count = 1, .memory_mib = 128, .mmds.address_text = MMDS_ADDRESS};
    struct sections sections = {0};

    TRY(json_read_fields(document, section_fields, &sections, err));
    TRY(read_section("machine-config", sections.machine, machine_fields, &next, err));
    TRY(read_section("boot-source", sections.boot, boot_fields, &next, err));
    TRY(read_section("vsock", sections.vsock, vsock_fields, &next, err));
    TRY(read_section("entropy", sections.entropy, entropy_fields, &next, err));
    TRY(read_section("balloon", sections.balloon, balloon_fields, &next, err));
    TRY(read_section("mmds-config", sections.mmds, mmds_fields, &next, err));
    for (size_t i = 0; i < json_array_size(sections.drives); i++)
        TRY(add_drive(&next, json_array_get(sections.drives, i), err));
    for (size_t i = 0; i < json_array_size(sections.interfaces); i++) {
        if (add_interface(&next, json_array_get(sections.interfaces, i), err) < 0)
            return error_wrap(err, "network-interfaces");
    }
    if (sections.mmds && connect_mmds(&next, err) < 0)
        return error_wrap(err, "mmds-config");
    next.has_entropy = sections.entropy != NULL;
    next.has_balloon = sections.balloon != NULL;
    TRY(check_machine(&next, err));

    next.document = json_incref(document);
    config_move(config, &next);
    return 0;
}

int config_parse(struct config *config, const void *text, size_t size, struct error *err)
{
    AUTO_JSON *document = document_parse(text, size, err);

    return document ? config_load(config, document, err) : -1;
}

struct config config_copy(const struct config *config)
{
    json_incref(config->document);
    return *config;
}

void config_move(struct config *config, struct config *next)
{
    config_free(config);
    *config = *next;
    *next = (struct config){0};
}

void config_free(struct config *config)
{
    json_decref(config->document);
    *config = (struct config){0};
}
