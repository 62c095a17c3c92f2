/* Changes a description. Each change builds a new document, which is then validated as a whole. */
#include <errno.h>
#include <string.h>

#include "vmm/config.h"

/* Returns the new value of a section or an item. Documents are shared, so this makes a copy. */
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
    AUTO_JSON *document = config->document ? json_copy(config->document) : json_object();
    json_t *old = json_object_get(document, name);

    /* "machine-config" has default values to merge into, even while it is unset. */
    bool has_defaults =
        change == CONFIG_MERGE && !json_is_object(old) && strcmp(name, "machine-config") == 0;
    AUTO_JSON *whole = has_defaults ? config_describe(config) : NULL;
    old = whole ? json_object_get(whole, name) : old;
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
