/* Prints the service's table of operations as JSON. A test compares the OpenAPI file with it. */
#include "service/wire/operations.h"

#include <stdio.h>

static const char *const types[] = {
    [FIELD_BOOL] = "boolean",         [FIELD_BITS] = "boolean",   [FIELD_LIMIT] = "integer",
    [FIELD_NUMBER] = "integer",       [FIELD_SECONDS] = "number", [FIELD_TEXT] = "string",
    [FIELD_STRING] = "string",        [FIELD_CHOICE] = "string",  [FIELD_OBJECT] = "object",
    [FIELD_NESTED] = "object",        [FIELD_ARRAY] = "array",    [FIELD_STRINGS] = "array",
    [FIELD_LEFT_OUT] = "unsupported",
};

static json_t *describe_fields(const struct field *fields)
{
    json_t *described = json_object();

    for (const struct field *field = fields; field && field->name; field++) {
        if (field->type == FIELD_TABLE) {
            json_object_update_new(described, describe_fields(field->fields));
            continue;
        }
        json_object_set_new(described, field->name,
                            json_pack("{ss sb so}", "type", types[field->type], "required",
                                      field->required, "fields", describe_fields(field->fields)));
    }
    return described;
}

static json_t *describe_route(const struct operation *operation, const struct route *route)
{
    static const char *const inputs[] = {[INPUT_NONE] = "none",
                                         [INPUT_JSON] = "body",
                                         [INPUT_QUERY] = "query",
                                         [INPUT_FILE] = "query"};

    return json_pack("{ss ss sb sb sb ss so}", "method", route->method, "path", route->path,
                     "needs_key", operation->access != BY_ANYONE, "needs_admin",
                     operation->access == BY_ADMIN_KEY, "creates", route->reply == REPLY_CREATED,
                     "input", inputs[operation->input], "fields",
                     describe_fields(operation->fields));
}

int main(void)
{
    AUTO_JSON *routes = json_array();

    for (const struct operation *one = operations; one < operations + OPERATION_COUNT; one++) {
        for (size_t i = 0; i < ROUTES_MAX && one->routes[i].method; i++)
            json_array_append_new(routes, describe_route(one, &one->routes[i]));
    }
    return json_dumpf(routes, stdout, 0) < 0;
}
