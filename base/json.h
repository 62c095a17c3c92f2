/* Converts between JSON objects and structs, as a table of fields describes them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#define JSON_DEPTH_MAX 32

/* An estimate of what a text would cost to parse. The text does not have to be valid JSON. */
struct json_shape {
    int depth;
    size_t values;
};

struct json_shape json_measure(const char *text, size_t size);

#define AUTO_JSON json_auto_t

/* Parses an object. It skips a byte order mark and refuses repeated keys. Returns NULL on
 * failure. */
json_t *json_parse(const void *text, size_t size, struct error *err);

/* Parses a JSON value of any type, for data that Dayfly only passes on. If a key is repeated, its
 * last value wins. Returns NULL on failure. */
json_t *json_parse_value(const void *text, size_t size, struct error *err);

enum field_type {
    FIELD_BOOL,    /* bool */
    FIELD_BITS,    /* uint64_t, in which true sets the bits of `max`, and false those of `min` */
    FIELD_LIMIT,   /* uint64_t, up to `max`; 0 means no limit, and is stored as UINT64_MAX */
    FIELD_TEXT,    /* char[max + 1], which gets a copy of `min` to `max` bytes */
    FIELD_NUMBER,  /* uint64_t, from `min` to `max` */
    FIELD_SECONDS, /* uint64_t, in milliseconds: any number from 0 to `max` seconds */
    FIELD_STRING,  /* const char *, of `min` to `max` bytes */
    FIELD_CHOICE,  /* unsigned: `min` plus an index into `choices` */
    FIELD_OBJECT,  /* json_t * */
    FIELD_NESTED,  /* a struct that `fields` describes */
    FIELD_TABLE,   /* a struct that `fields` describes, with its keys in the same object */
    FIELD_ARRAY,   /* json_t *, of at most `max` items */
    FIELD_STRINGS, /* json_t *, of at most `max` items, which must all be strings */
    FIELD_LEFT_OUT /* nothing: it must be null, false, "", "None", [], or an object of those */
};

/* A table ends with a field that has no name. */
struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    bool required;
    uint64_t min, max;
    const char *const *choices; /* ends with NULL */
    const struct field *fields;
    const char *feature; /* the unsupported feature that a FIELD_LEFT_OUT would turn on */
};

/* clang-format off */
#define FIELDS(...) (const struct field[]){__VA_ARGS__, {0}}
/* clang-format on */

/* Fills `out`, whose pointers then borrow from `object`. A field that is absent or null keeps
 * its value. A key that the table lacks is an error. */
int json_read_fields(json_t *object, const struct field *fields, void *out, struct error *err);

/* Works like json_read_fields, but skips unknown keys. Use it for messages that a later release may
 * have written. */
int json_read_known(json_t *object, const struct field *fields, void *out, struct error *err);

/* Makes the object that json_read_fields would read into `in`. It leaves out NULL pointers, empty
 * text, and numbers and choices outside their range. */
json_t *json_write_fields(const struct field *fields, const void *in);

/* Each of these returns a member of an object, or NULL, 0 or false if the member is absent or has
 * another type. */
const char *json_get_string(json_t *object, const char *key);
json_int_t json_get_integer(json_t *object, const char *key);
bool json_get_bool(json_t *object, const char *key);

void json_set_number(json_t *object, const char *key, uint64_t number);

/* Returns a NULL-terminated array of the strings in `list`, which may be NULL. The strings still
 * belong to the list, so the caller frees only the array. */
const char **json_borrow_strings(json_t *list);

/* Makes a JSON array from a NULL-terminated array of strings. */
json_t *json_from_strings(const char *const *strings);

/* Seeds jansson's hash tables. A jailed program must call this, because jansson would not find
 * /dev/urandom there. */
void json_seed(void);
