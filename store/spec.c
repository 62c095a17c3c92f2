#include "store/spec.h"

#include <errno.h>

#include "base/text.h"

#define LABELS_MAX 32
#define LABEL_VALUE_MAX 255

#define IN_SPEC(member) offsetof(struct sandbox_spec, member)

const struct field spec_fields[] = {
    {"template", FIELD_TEXT, IN_SPEC(template_name), true, 1, HOME_NAME_MAX},
    {"cpus", FIELD_NUMBER, IN_SPEC(cpus), true, 1, SPEC_CPUS_MAX},
    {"memory_mib", FIELD_NUMBER, IN_SPEC(memory_mib), true, 1, SPEC_MEMORY_MIB_MAX},
    {"disk_mib", FIELD_NUMBER, IN_SPEC(disk_mib), true, 1, SPEC_DISK_MIB_MAX},
    {"labels", FIELD_OBJECT, IN_SPEC(labels), true},
    {0},
};

int label_check(const char *key, const char *value, struct error *err)
{
    if (!text_is_name(key, LABEL_KEY_MAX, "._-/"))
        return error_set(err, EINVAL, "a label's key has 1 to %d letters, digits and \"._-/\"",
                         LABEL_KEY_MAX);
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
