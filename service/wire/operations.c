#include "service/wire/operations.h"

#include <limits.h>
#include <string.h>

#include "base/utf8.h"
#include "service/wire/link.h"

/* clang-format off */
#define TEXT_FIELD(key, required) {#key, FIELD_STRING, IN_REQUEST(key), required, 0, LINK_JSON_MAX}
#define PATH_SIZE UTF8_ESCAPED_SIZE(PATH_MAX - 1)
#define PATH_FIELD {"path", FIELD_STRING, IN_REQUEST(path), true, 1, PATH_SIZE}
#define SECOND_PATH_FIELD(key, required) {key, FIELD_STRING, IN_REQUEST(second_path), required, 1, PATH_SIZE}
#define OPTIONAL_PATH_FIELD {"path", FIELD_STRING, IN_REQUEST(path), false, 1, PATH_SIZE}
#define NAME_FIELD(key, member, required) {key, FIELD_STRING, IN_REQUEST(member), required, 1, KIB}
#define STATE_FIELDS NAME_FIELD("snapshot", name, false), NAME_FIELD("checkpoint", checkpoint, false)
#define USER_FIELD {"user", FIELD_STRING, IN_REQUEST(user), false, 1, LOGIN_NAME_MAX - 1}
#define PID_FIELD {"pid", FIELD_NUMBER, IN_REQUEST(process.pid), true, 1, INT32_MAX}
#define TIMEOUT_FIELD {"timeout_seconds", FIELD_SECONDS, IN_REQUEST(timeout_ms), .max = SECONDS_MAX}
#define WATCHER_FIELD {"watcher", FIELD_NUMBER, IN_REQUEST(watcher), true, 1, INT64_MAX}
#define BUILD_ID_FIELD {"id", FIELD_STRING, IN_REQUEST(build.id), true, 1, 64}
/* A switch in a query string. */
#define TRUTH_FIELD(key, member) {key, FIELD_CHOICE, IN_REQUEST(member), .choices = truths}
#define PORT_FIELD(required) {"port", FIELD_NUMBER, IN_REQUEST(port), required, 1, UINT16_MAX}
/* clang-format on */

static const char *const truths[] = {"false", "true", "0", "1", NULL};

const struct operation operations[] = {
#define OPERATION(id, handler, ...) {id, __VA_ARGS__},
#include "service/wire/operation_table.h"
};

const struct operation *operation_find(const char *name)
{
    for (size_t i = 0; i < OPERATION_COUNT; i++) {
        if (strcmp(operations[i].name, name) == 0)
            return &operations[i];
    }
    return NULL;
}

bool operation_is_tunnel(const struct operation *operation)
{
    return operation->access == BY_SANDBOX_ID || operation->access == BY_TOKEN;
}

bool operation_is_for_nodes(const struct operation *operation)
{
    return operation->access == BY_NODE || operation->access == BY_NODE_FOR_KEY;
}

int operation_read_request(const struct operation *operation, json_t *body, struct request *request,
                           struct error *err)
{
    bool is_strict = operation->input == INPUT_JSON;

    if (operation->fields)
        TRY((is_strict ? json_read_fields : json_read_known)(body, operation->fields, request,
                                                             err));
    return operation->check ? operation->check(request, err) : 0;
}
