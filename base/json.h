/* JSON objects read into structs by a table of fields. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

#define JSON_DEPTH_MAX 32

/* What a text would cost to parse. It need not be sound. */
struct json_shape {
    int depth;
    size_t values;
};

struct json_shape json_measure(const char *text, size_t size);

#define AUTO_JSON json_auto_t

/* Parses an object. Skips a byte order mark and refuses repeated keys. NULL on failure. */
json_t *json_parse(const void *text, size_t size, struct error *err);

/* The same for data that is only passed on: any value, in which a repeated key replaces. */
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
    FIELD_STRINGS, /* the same, and each is a string */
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
    const char *feature; /* what a FIELD_LEFT_OUT would ask for */
};

/* clang-format off */
#define FIELDS(...) (const struct field[]){__VA_ARGS__, {0}}
/* clang-format on */

/* Fills `out`, whose pointers then borrow from `object`. A field that is absent or null keeps
 * its value. A key that the table lacks is an error. */
int json_read_fields(json_t *object, const struct field *fields, void *out, struct error *err);

/* The same, but skips unknown keys: for messages that a later release may have written. */
int json_read_known(json_t *object, const struct field *fields, void *out, struct error *err);

/* Makes the object that json_read_fields would read into `in`. It leaves out NULL pointers, empty
 * text, and numbers and choices outside their range. */
json_t *json_write_fields(const struct field *fields, const void *in);

/* A member of an object. NULL, 0 or false if it is absent or has another type. */
const char *json_get_string(json_t *object, const char *key);
json_int_t json_get_integer(json_t *object, const char *key);
bool json_get_bool(json_t *object, const char *key);

void json_set_number(json_t *object, const char *key, uint64_t number);

/* The strings of a list, which may be NULL, and then a NULL. The caller frees only the array. */
const char **json_borrow_strings(json_t *list);

/* The reverse. */
json_t *json_from_strings(const char *const *strings);

/* For a program in a jail, where jansson would not find /dev/urandom to seed its tables. */
void json_seed(void);
