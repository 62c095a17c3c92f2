#include "vmm/config.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "snapshot/stack.h"

#define ID_MAX 64

#define IN_CONFIG(member) offsetof(struct config, member)
#define IN_DRIVE(member) offsetof(struct drive_config, member)

struct sections {
    json_t *machine, *boot, *drives, *interfaces, *vsock, *entropy, *balloon;
};

static const struct field section_fields[] = {
    {"machine-config", FIELD_OBJECT, offsetof(struct sections, machine)},
    {"boot-source", FIELD_OBJECT, offsetof(struct sections, boot)},
    {"drives", FIELD_ARRAY, offsetof(struct sections, drives), .max = DRIVES_MAX},
    {"network-interfaces", FIELD_ARRAY, offsetof(struct sections, interfaces),
     .max = INTERFACES_MAX},
    {"vsock", FIELD_OBJECT, offsetof(struct sections, vsock)},
    {"entropy", FIELD_OBJECT, offsetof(struct sections, entropy)},
    {"balloon", FIELD_OBJECT, offsetof(struct sections, balloon)},
    {0},
};

static const struct field machine_fields[] = {
    {"vcpu_count", FIELD_NUMBER, IN_CONFIG(vcpu_count), true, 1, VCPUS_MAX},
    {"mem_size_mib", FIELD_NUMBER, IN_CONFIG(memory_mib), true, 2, MEMORY_MIB_MAX},
    {"smt", FIELD_BOOL, IN_CONFIG(smt)},
    {"track_dirty_pages", FIELD_BOOL, IN_CONFIG(track_dirty_pages)},
    {0},
};

static const struct field boot_fields[] = {
    {"kernel_image_path", FIELD_STRING, IN_CONFIG(kernel_path), true, 1, PATH_MAX - 1},
    {"initrd_path", FIELD_STRING, IN_CONFIG(initrd_path), false, 1, PATH_MAX - 1},
    {"boot_args", FIELD_STRING, IN_CONFIG(boot_args), false, 0, BOOT_ARGS_MAX},
    {0},
};

static const char *const cache_types[] = {"Unsafe", "Writeback", NULL};
static const char *const io_engines[] = {"Async", "Sync", NULL};

static const struct field drive_fields[] = {
    {"drive_id", FIELD_STRING, IN_DRIVE(id), true, 1, ID_MAX},
    {"path_on_host", FIELD_STRING, IN_DRIVE(path), true, 1, PATH_MAX - 1},
    {"is_root_device", FIELD_BOOL, IN_DRIVE(is_root), true},
    {"is_read_only", FIELD_BOOL, IN_DRIVE(read_only)},
    {"partuuid", FIELD_STRING, IN_DRIVE(partuuid), false, 1, ID_MAX},
    {"cache_type", FIELD_CHOICE, IN_DRIVE(cache_type), .choices = cache_types},
    {"io_engine", FIELD_CHOICE, IN_DRIVE(io_engine), .choices = io_engines},
    {"layers", FIELD_STRINGS, IN_DRIVE(layers), .max = STACK_LAYERS_MAX},
    {"top", FIELD_STRING, IN_DRIVE(top), false, 1, PATH_MAX - 1},
    {0},
};

static const struct field interface_fields[] = {
    {"iface_id", FIELD_STRING, offsetof(struct interface_config, id), true, 1, ID_MAX},
    {"host_dev_name", FIELD_STRING, offsetof(struct interface_config, tap), true, 1, PATH_MAX - 1},
    {"guest_mac", FIELD_STRING, offsetof(struct interface_config, mac), false, 1, ID_MAX},
    {0},
};

static const struct field vsock_fields[] = {
    {"guest_cid", FIELD_NUMBER, IN_CONFIG(guest_cid), true, 3, UINT32_MAX - 1},
    {"uds_path", FIELD_STRING, IN_CONFIG(vsock_path), true, 1, PATH_MAX - 1},
    {0},
};

static const struct field balloon_fields[] = {
    {"amount_mib", FIELD_NUMBER, IN_CONFIG(balloon_mib), true, 0, 0},
    {"deflate_on_oom", FIELD_BOOL, IN_CONFIG(deflate_on_oom), true},
    {"free_page_reporting", FIELD_BOOL, IN_CONFIG(free_page_reporting)},
    {0},
};

static const struct field no_fields[] = {{0}};

static int read_section(const char *name, json_t *section, const struct field *fields,
                        struct config *config, struct error *err)
{
    if (section && json_read_fields(section, fields, config, err) < 0)
        return error_wrap(err, "%s", name);
    return 0;
}

static int check_drive(const struct config *config, const struct drive_config *drive,
                       struct error *err)
{
    if (!text_is_name(drive->id, ID_MAX, "_"))
        return error_set(err, EINVAL, "an id has only letters, digits and underscores");
    if (drive->partuuid && !text_is_name(drive->partuuid, ID_MAX, "-"))
        return error_set(err, EINVAL, "\"partuuid\" has only letters, digits and hyphens");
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
    if (!text_is_name(interface->id, ID_MAX, "_"))
        return error_set(err, EINVAL, "an id has only letters, digits and underscores");
    if (interface->mac && !text_to_mac(interface->mac, mac))
        return error_set(err, EINVAL, "\"guest_mac\" must be such as 02:00:00:00:00:01");
    for (const struct interface_config *other = config->interfaces; other < interface; other++) {
        if (strcmp(other->id, interface->id) == 0)
            return error_set(err, EINVAL, "another interface has the id %s", interface->id);
    }
    return 0;
}

int config_load(struct config *config, json_t *document, struct error *err)
{
    struct config next = {.vcpu_count = 1, .memory_mib = 128};
    struct sections sections = {0};

    TRY(json_read_fields(document, section_fields, &sections, err));
    TRY(read_section("machine-config", sections.machine, machine_fields, &next, err));
    TRY(read_section("boot-source", sections.boot, boot_fields, &next, err));
    TRY(read_section("vsock", sections.vsock, vsock_fields, &next, err));
    TRY(read_section("entropy", sections.entropy, no_fields, &next, err));
    TRY(read_section("balloon", sections.balloon, balloon_fields, &next, err));
    for (size_t i = 0; i < json_array_size(sections.drives); i++)
        TRY(add_drive(&next, json_array_get(sections.drives, i), err));
    for (size_t i = 0; i < json_array_size(sections.interfaces); i++) {
        if (add_interface(&next, json_array_get(sections.interfaces, i), err) < 0)
            return error_wrap(err, "network-interfaces");
    }
    if (next.smt)
        return error_set(err, EINVAL, "machine-config: \"smt\" is not supported");

    next.entropy = sections.entropy != NULL;
    next.balloon = sections.balloon != NULL;
    next.document = json_incref(document);
    config_free(config);
    *config = next;
    return 0;
}

int config_parse(struct config *config, const void *text, size_t size, struct error *err)
{
    AUTO_JSON *document = json_parse(text, size, err);

    return document ? config_load(config, document, err) : -1;
}

/* What a section or a drive becomes. Documents are shared, so nothing is changed in place. */
static json_t *changed(json_t *old, json_t *given, enum config_change change)
{
    json_t *result = json_copy(given);

    if (change == CONFIG_MERGE)
        json_object_update_missing(result, old);
    return result;
}

int config_change_section(struct config *config, const char *name, json_t *section,
                          enum config_change change, struct error *err)
{
    AUTO_JSON *document = config_describe(config);
    json_t *old = json_object_get(document, name);

    if (change == CONFIG_MERGE && !json_is_object(old))
        return error_set(err, EINVAL, "the machine has no %s", name);
    if (json_object_set_new(document, name, changed(old, section, change)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return config_load(config, document, err);
}

/* A section that is a list, whose items have ids. */
struct list_section {
    const char *name, *id_key, *noun;
};

static int change_item(struct config *config, const struct list_section *section, json_t *item,
                       enum config_change change, struct error *err)
{
    json_t *id = json_object_get(item, section->id_key);
    json_t *old = json_object_get(config->document, section->name);
    AUTO_JSON *items = json_is_array(old) ? json_copy(old) : json_array();
    size_t index = 0;

    if (!json_is_string(id))
        return error_set(err, EINVAL, "%s: \"%s\" is missing", section->noun, section->id_key);
    while ((old = json_array_get(items, index)) &&
           !json_equal(json_object_get(old, section->id_key), id))
        index++;

    if (old)
        json_array_set_new(items, index, changed(old, item, change));
    else if (change == CONFIG_REPLACE)
        json_array_append(items, item);
    else
        return error_set(err, EINVAL, "the machine has no %s %s", section->noun,
                         json_string_value(id));
    return config_change_section(config, section->name, items, CONFIG_REPLACE, err);
}

int config_change_drive(struct config *config, json_t *drive, enum config_change change,
                        struct error *err)
{
    static const struct list_section drives = {"drives", "drive_id", "drive"};

    return change_item(config, &drives, drive, change, err);
}

int config_change_interface(struct config *config, json_t *interface, enum config_change change,
                            struct error *err)
{
    static const struct list_section interfaces = {"network-interfaces", "iface_id", "interface"};

    return change_item(config, &interfaces, interface, change, err);
}

void config_free(struct config *config)
{
    json_decref(config->document);
    *config = (struct config){0};
}

json_t *config_describe(const struct config *config)
{
    if (!config->document)
        return json_object();

    json_t *document = json_copy(config->document);
    json_object_set_new(document, "machine-config",
                        json_pack("{sIsIsbsb}", "vcpu_count", (json_int_t)config->vcpu_count,
                                  "mem_size_mib", (json_int_t)config->memory_mib, "smt",
                                  config->smt, "track_dirty_pages", config->track_dirty_pages));
    return document;
}
