#include "store/spec.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"

#define LABELS_MAX 32
#define LABEL_VALUE_MAX 255

#define IN_SPEC(member) offsetof(struct sandbox_spec, member)
#define IN_LIFECYCLE(member) offsetof(struct lifecycle, member)
#define IN_LINEAGE(member) offsetof(struct lineage, member)

const struct field lineage_fields[] = {
    {"parent", FIELD_TEXT, IN_LINEAGE(parent), .max = SANDBOX_ID_LENGTH},
    {"fork", FIELD_TEXT, IN_LINEAGE(fork), .max = SANDBOX_ID_LENGTH},
    {"snapshot", FIELD_TEXT, IN_LINEAGE(snapshot), .max = HOME_NAME_MAX},
    {"promoted", FIELD_NUMBER, IN_LINEAGE(promoted), false, 1, INT64_MAX},
    {0},
};

const char *const on_ttl_names[] = {"end", "hibernate", "stop", NULL};

const struct field lifecycle_fields[] = {
    {"created_ms", FIELD_NUMBER, IN_LIFECYCLE(created_ms), false, 1, INT64_MAX},
    {"on_ttl", FIELD_CHOICE, IN_LIFECYCLE(on_ttl), .min = ON_TTL_HIBERNATE,
     .choices = on_ttl_names + ON_TTL_HIBERNATE},
    {"next_wake", FIELD_CHOICE, IN_LIFECYCLE(next_wake), .min = NEXT_WAKE_COLD,
     .choices = (const char *const[]){"cold", NULL}},
    {0},
};

const struct field spec_fields[] = {
    {"template", FIELD_TEXT, IN_SPEC(template_name), true, 1, HOME_NAME_MAX},
    {"cpus", FIELD_NUMBER, IN_SPEC(cpus), true, 1, SPEC_CPUS_MAX},
    {"memory_mib", FIELD_NUMBER, IN_SPEC(memory_mib), true, 1, SPEC_MEMORY_MIB_MAX},
    {"disk_mib", FIELD_NUMBER, IN_SPEC(disk_mib), true, 1, SPEC_DISK_MIB_MAX},
    {"labels", FIELD_OBJECT, IN_SPEC(labels), true},
    {"", FIELD_TABLE, IN_SPEC(lineage), .fields = lineage_fields},
    {"", FIELD_TABLE, IN_SPEC(lifecycle), .fields = lifecycle_fields},
    {0},
};

static int check_range(const char *name, uint64_t value, uint64_t min, uint64_t max,
                       const char *unit, struct error *err)
{
    if (value != 0 && (value < min || value > max))
        return error_set(err, EINVAL, "%s must be from %" PRIu64 " to %" PRIu64 "%s", name, min,
                         max, unit);
    return 0;
}

int size_check(struct size size, struct error *err)
{
    TRY(check_range("cpus", size.cpus, 1, SPEC_CPUS_MAX, "", err));
    TRY(check_range("memory", size.memory_mib, SPEC_MEMORY_MIB_MIN, SPEC_MEMORY_MIB_MAX, " MiB",
                    err));
    return check_range("disk", size.disk_mib, SPEC_DISK_MIB_MIN, SPEC_DISK_MIB_MAX, " MiB", err);
}

bool spec_resize(struct sandbox_spec *spec, struct size size)
{
    struct size before = {spec->cpus, spec->memory_mib, spec->disk_mib};

    spec->cpus = size.cpus ?: spec->cpus;
    spec->memory_mib = size.memory_mib ?: spec->memory_mib;
    spec->disk_mib = size.disk_mib ?: spec->disk_mib;
    return spec->cpus != before.cpus || spec->memory_mib != before.memory_mib ||
           spec->disk_mib != before.disk_mib;
}

struct size_name spec_size_name(const struct sandbox_spec *spec)
{
    struct size_name name;

    text_format(name.text, sizeof name.text, "%" PRIu64 "-%" PRIu64 "-%" PRIu64, spec->cpus,
                spec->memory_mib, spec->disk_mib);
    return name;
}

int label_check(const char *key, const char *value, struct error *err)
{
    if (!text_is_name(key, LABEL_KEY_MAX, "._-/"))
        return error_set(
            err, EINVAL,
            "a label's key has 1 to %d letters, digits and \"._-/\", but this one is \"%.80s\"",
            LABEL_KEY_MAX, key);
    if (!text_is_printable(value, LABEL_VALUE_MAX))
        return error_set(err, EINVAL, "the value of label %s must be up to %d bytes of plain text",
                         key, LABEL_VALUE_MAX);
    return 0;
}

int labels_check_count(json_t *labels, struct error *err)
{
    if (json_object_size(labels) > LABELS_MAX)
        return error_set(err, EINVAL, "a sandbox has at most %d labels", LABELS_MAX);
    return 0;
}
