#include <errno.h>
#include <float.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "vmm/mmds/mmds.h"

/* Picks the lowest precision that preserves every number. With 17 digits, which are always enough,
 * 0.1 would be written as 0.10000000000000001. */
static size_t choose_format(json_t *data)
{
    size_t format = JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY;

    for (size_t digits = DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
        AUTO_FREE char *text = json_dumps(data, format | JSON_REAL_PRECISION(digits));
        AUTO_JSON *again = json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

        if (json_equal(data, again))
            return format | JSON_REAL_PRECISION(digits);
    }
    return format;
}

int mmds_put(struct mmds *mmds, json_t *data, struct error *err)
{
    size_t format = choose_format(data);
    size_t size = json_dumpb(data, NULL, 0, format);

    if (size == 0)
        return error_set(err, ENOMEM, "out of memory");
    if (size > mmds->size_max)
        return error_set(err, EFBIG, "the metadata would have %zu bytes, and its limit is %zu",
                         size, mmds->size_max);
    json_decref(mmds->data);
    mmds->data = json_incref(data);
    mmds->format = format;
    return 0;
}

/* Returns `target` with `patch` merged in, and changes neither. `target` may be NULL. */
static json_t *merged(json_t *target, json_t *patch)
{
    const char *key;
    json_t *value;

    if (!json_is_object(patch))
        return json_incref(patch);

    json_t *result = json_is_object(target) ? json_copy(target) : json_object();
    json_object_foreach (patch, key, value) {
        if (json_is_null(value))
            json_object_del(result, key);
        else
            json_object_set_new(result, key, merged(json_object_get(result, key), value));
    }
    return result;
}

int mmds_patch(struct mmds *mmds, json_t *patch, struct error *err)
{
    if (!mmds->data)
        return error_set(err, EINVAL, "there is no metadata to change: PUT it first");

    AUTO_JSON *data = merged(mmds->data, patch);
    return mmds_put(mmds, data, err);
}

static void unescape(char *key)
{
    char *out = key;

    for (const char *in = key; *in; in++) {
        if (in[0] == '~' && (in[1] == '0' || in[1] == '1'))
            *out++ = *++in == '0' ? '~' : '/';
        else
            *out++ = *in;
    }
    *out = '\0';
}

static json_t *member(json_t *parent, char *key)
{
    uint64_t index;

    if (json_is_array(parent) && text_to_number(key, INT_MAX, &index))
        return key[0] == '0' && key[1] ? NULL : json_array_get(parent, index);
    unescape(key);
    return json_object_get(parent, key);
}

json_t *mmds_find(const struct mmds *mmds, const char *pointer)
{
    AUTO_FREE char *copy = strdup(pointer);
    json_t *found = copy ? mmds->data : NULL;

    for (char *key, *rest = copy; found && (key = strsep(&rest, "/"));)
        found = key[0] ? member(found, key) : found;
    return found;
}

void mmds_close(struct mmds *mmds)
{
    json_decref(mmds->data);
    mmds->data = NULL;
}
