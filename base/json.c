#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

struct json_shape json_measure(const char *text, size_t size)
{
    struct json_shape shape = {0};
    bool quoted = false;
    int depth = 0;

    for (size_t i = 0; i < size; i++) {
        if (quoted && text[i] == '\\') {
            i++;
        } else if (text[i] == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            bool opens = text[i] == '[' || text[i] == '{';

            depth += opens - (text[i] == ']' || text[i] == '}');
            shape.depth = MAX(shape.depth, depth);
            shape.values += opens || text[i] == ',';
        }
    }
    return shape;
}

/* The depth is checked first, because jansson recurses once for each level of nesting, which could
 * overflow a small thread's stack. */
static json_t *parse(const void *text, size_t size, size_t flags, struct error *err)
{
    const char *start = text;
    json_error_t fault;

    if (size >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0) {
        start += 3;
        size -= 3;
    }
    if (json_measure(start, size).depth > JSON_DEPTH_MAX) {
        error_record(err, EINVAL, "the JSON nests deeper than %d levels", JSON_DEPTH_MAX);
        return NULL;
    }

    json_t *value = json_loadb(start, size, flags, &fault);
    if (!value)
        error_record(err, EINVAL, "bad JSON at line %d: %s", fault.line, fault.text);
    return value;
}

json_t *json_parse(const void *text, size_t size, struct error *err)
{
    AUTO_JSON *value = parse(text, size, JSON_REJECT_DUPLICATES, err);

    if (value && !json_is_object(value))
        error_record(err, EINVAL, "expected a JSON object");
    return json_is_object(value) ? json_incref(value) : NULL;
}

json_t *json_parse_value(const void *text, size_t size, struct error *err)
{
    return parse(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, err);
}

/* True if the value does not turn a feature on. FIELD_LEFT_OUT accepts only such values. */
static bool is_blank(json_t *value)
{
    const char *key, *text = json_string_value(value);
    json_t *member;

    json_object_foreach (value, key, member) {
        if (!is_blank(member))
            return false;
    }
    if (text)
        return !text[0] || strcmp(text, "None") == 0;
    return !json_is_true(value) && !json_is_number(value) && json_array_size(value) == 0;
}

static int read_number(json_t *value, const struct field *field, uint64_t *out, struct error *err)
{
    json_int_t number = json_integer_value(value);

    if (!json_is_integer(value) || number < 0 || (uint64_t)number < field->min ||
        (uint64_t)number > field->max)
        return error_set(err, EINVAL, "\"%s\" must be a whole number from %" PRIu64 " to %" PRIu64,
                         field->name, field->min, field->max);
    *out = (uint64_t)number;
    return 0;
}

static int read_seconds(json_t *value, const struct field *field, uint64_t *out, struct error *err)
{
    double seconds = json_number_value(value);

    if (!json_is_number(value) || seconds < 0 || seconds > (double)field->max)
        return error_set(err, EINVAL, "\"%s\" must be a number from 0 to %" PRIu64, field->name,
                         field->max);
    *out = seconds > 0 ? MAX((uint64_t)(seconds * 1000 + 0.5), 1) : 0;
    return 0;
}

static int read_string(json_t *value, const struct field *field, const char **out,
                       struct error *err)
{
    size_t length = json_string_length(value);

    if (!json_is_string(value) || length < field->min || length > field->max)
        return error_set(err, EINVAL, "\"%s\" must be a string of %" PRIu64 " to %" PRIu64 " bytes",
                         field->name, field->min, field->max);
    *out = json_string_value(value);
    return 0;
}

static int read_choice(json_t *value, const struct field *field, unsigned *out, struct error *err)
{
    char list[128] = "";

    for (unsigned i = 0; field->choices[i]; i++) {
        if (json_is_string(value) && strcmp(json_string_value(value), field->choices[i]) == 0) {
            *out = (unsigned)field->min + i;
            return 0;
        }
        text_append(list, sizeof list, "%s\"%s\"", i ? " or " : "", field->choices[i]);
    }
    return error_set(err, EINVAL, "\"%s\" must be %s", field->name, list);
}

static int read_array(json_t *value, const struct field *field, json_t **out, struct error *err)
{
    bool strings = field->type == FIELD_STRINGS;
    bool valid = json_is_array(value) && json_array_size(value) <= field->max;

    for (size_t i = 0; valid && strings && i < json_array_size(value); i++)
        valid = json_is_string(json_array_get(value, i));
    if (!valid)
        return error_set(err, EINVAL, "\"%s\" must be a list of at most %" PRIu64 " %s",
                         field->name, field->max, strings ? "strings" : "items");
    *out = value;
    return 0;
}

static int read_field(json_t *value, const struct field *field, void *out, struct error *err)
{
    switch (field->type) {
    case FIELD_BOOL:
    case FIELD_BITS:
        if (!json_is_boolean(value))
            return error_set(err, EINVAL, "\"%s\" must be true or false", field->name);
        if (field->type == FIELD_BOOL)
            *(bool *)out = json_is_true(value);
        else
            *(uint64_t *)out |= json_is_true(value) ? field->max : field->min;
        return 0;
    case FIELD_LIMIT:
        TRY(read_number(value, field, out, err));
        *(uint64_t *)out = *(uint64_t *)out ?: UINT64_MAX;
        return 0;
    case FIELD_TEXT:
        TRY(read_string(value, field, &(const char *){NULL}, err));
        text_copy(out, field->max + 1, json_string_value(value));
        return 0;
    case FIELD_NUMBER:
        return read_number(value, field, out, err);
    case FIELD_SECONDS:
        return read_seconds(value, field, out, err);
    case FIELD_STRING:
        return read_string(value, field, out, err);
    case FIELD_CHOICE:
        return read_choice(value, field, out, err);
    case FIELD_OBJECT:
        if (!json_is_object(value))
            return error_set(err, EINVAL, "\"%s\" must be an object", field->name);
        *(json_t **)out = value;
        return 0;
    case FIELD_NESTED:
        if (json_read_fields(value, field->fields, out, err) < 0)
            return error_wrap(err, "%s", field->name);
        return 0;
    case FIELD_LEFT_OUT:
        if (!is_blank(value))
            return error_set(err, ENOTSUP, "\"%s\" is not supported: Dayfly has no %s", field->name,
                             field->feature);
        return 0;
    default:
        return read_array(value, field, out, err);
    }
}

int json_read_known(json_t *object, const struct field *fields, void *out, struct error *err)
{
    if (!json_is_object(object))
        return error_set(err, EINVAL, "expected a JSON object");
    for (const struct field *field = fields; field->name; field++) {
        json_t *value = json_object_get(object, field->name);

        if (field->type == FIELD_TABLE)
            TRY(json_read_known(object, field->fields, (char *)out + field->offset, err));
        else if (value && !json_is_null(value))
            TRY(read_field(value, field, (char *)out + field->offset, err));
        else if (field->required)
            return error_set(err, EINVAL, "\"%s\" is missing", field->name);
    }
    return 0;
}

static bool has_field(const struct field *field, const char *key)
{
    for (; field->name; field++) {
        if (field->type == FIELD_TABLE ? has_field(field->fields, key) : !strcmp(field->name, key))
            return true;
    }
    return false;
}

int json_read_fields(json_t *object, const struct field *fields, void *out, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (!has_field(fields, key))
            return error_set(err, EINVAL, "\"%.64s\" is not a supported field", key);
    }
    return json_read_known(object, fields, out, err);
}

static json_t *write_choice(const struct field *field, unsigned choice)
{
    for (unsigned i = 0; field->choices[i]; i++) {
        if (field->min + i == choice)
            return json_string(field->choices[i]);
    }
    return NULL;
}

static json_t *write_field(const struct field *field, const void *in)
{
    const uint64_t *number = in;

    switch (field->type) {
    case FIELD_BOOL:
        return json_boolean(*(const bool *)in);
    case FIELD_NUMBER:
        return *number < field->min || *number > field->max ? NULL
                                                            : json_integer((json_int_t)*number);
    case FIELD_TEXT:
        return *(const char *)in ? json_string(in) : NULL;
    case FIELD_STRING:
        return json_string(*(const char *const *)in);
    case FIELD_CHOICE:
        return write_choice(field, *(const unsigned *)in);
    case FIELD_NESTED:
    case FIELD_TABLE:
        return json_write_fields(field->fields, in);
    case FIELD_OBJECT:
    case FIELD_ARRAY:
    case FIELD_STRINGS:
        return json_incref(*(json_t *const *)in);
    default:
        return NULL; /* the other types are for requests, which are only read */
    }
}

json_t *json_write_fields(const struct field *fields, const void *in)
{
    json_t *object = json_object();

    for (const struct field *field = fields; field->name; field++) {
        json_t *value = write_field(field, (const char *)in + field->offset);

        if (field->type == FIELD_TABLE)
            json_object_update_new(object, value);
        else if (value)
            json_object_set_new(object, field->name, value);
    }
    return object;
}

const char *json_get_string(json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

json_int_t json_get_integer(json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_get_bool(json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

void json_set_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

const char **json_borrow_strings(json_t *list)
{
    const char **strings = calloc(json_array_size(list) + 1, sizeof *strings);

    for (size_t i = 0; strings && i < json_array_size(list); i++)
        strings[i] = json_string_value(json_array_get(list, i));
    return strings;
}

json_t *json_from_strings(const char *const *strings)
{
    json_t *list = json_array();

    for (; *strings; strings++)
        json_array_append_new(list, json_string(*strings));
    return list;
}

void json_seed(void)
{
    size_t seed = 0;

    io_random(&seed, sizeof seed);
    json_object_seed(seed);
}
