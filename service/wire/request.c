#include "service/wire/request.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "net/policy.h"
#include "service/wire/link.h"

enum {
    DISPOSABLE = 1,
    PERSISTENT
};

/* A setting that a request may leave to its default, or to what the sandbox inherits. */
enum choice {
    UNCHOSEN,
    CHOSEN_OFF,
    CHOSEN_ON
};

#define IN_CREATE(member) IN_REQUEST(create.member)
#define IN_BUILD(member) IN_REQUEST(build.member)
#define IN_COMMAND(member) IN_REQUEST(command.member)

/* A row has the name, the type, the member, whether it is required, and its range. */
const struct field lifetime_fields[] = {
    {"ttl_seconds", FIELD_NUMBER, IN_REQUEST(ttl_seconds), false, 1, SECONDS_MAX},
    {"persistent", FIELD_BITS, IN_CREATE(persistence), false, DISPOSABLE, PERSISTENT},
    {0},
};

const struct field egress_fields[] = {
    {"egress", FIELD_CHOICE, IN_CREATE(egress_mode), .min = DAYFLY_EGRESS_PUBLIC,
     .choices = (const char *const[]){"public", "none", "allow", NULL}},
    {"allow", FIELD_STRINGS, IN_CREATE(allow), .max = POLICY_RULES_MAX},
    {"deny", FIELD_STRINGS, IN_CREATE(deny), .max = POLICY_RULES_MAX},
    {"remove_deny", FIELD_STRINGS, IN_CREATE(remove_deny), .max = POLICY_RULES_MAX},
    {"clear_deny", FIELD_BITS, IN_CREATE(egress.clear_deny), .max = 1},
    {"proxy", FIELD_STRING, IN_CREATE(egress.proxy), .max = 2 * KIB},
    {"egress_rate", FIELD_LIMIT, IN_CREATE(egress.rate), .max = INT64_MAX},
    {"egress_quota", FIELD_LIMIT, IN_CREATE(egress.quota), .max = INT64_MAX},
    {"secrets", FIELD_STRINGS, IN_CREATE(secrets), .max = SECRETS_MAX},
    {"own_secrets", FIELD_ARRAY, IN_CREATE(typed_secrets), .max = SECRETS_MAX},
    {"remove_secrets", FIELD_STRINGS, IN_CREATE(remove_secrets), .max = SECRETS_MAX},
    {0},
};

/* The fields of every new sandbox, whether it is created or forked. */
static const struct field sandbox_fields[] = {
    {"", FIELD_TABLE, .fields = lifetime_fields},
    {"metadata", FIELD_OBJECT, IN_CREATE(metadata)},
    {"", FIELD_TABLE, .fields = egress_fields},
    {0},
};

static const struct field size_fields[] = {
    {"cpu", FIELD_NUMBER, IN_CREATE(options.cpus), false, 1, SPEC_CPUS_MAX},
    {"memory_mb", FIELD_NUMBER, IN_CREATE(options.memory_mib), false, SPEC_MEMORY_MIB_MIN,
     SPEC_MEMORY_MIB_MAX},
    {"disk_mb", FIELD_NUMBER, IN_CREATE(options.disk_mib), false, SPEC_DISK_MIB_MIN,
     SPEC_DISK_MIB_MAX},
    {0},
};

const struct field create_fields[] = {
    {"template", FIELD_STRING, IN_CREATE(options.template_name), false, 1, KIB},
    {"from_snapshot", FIELD_STRING, IN_CREATE(options.snapshot), false, 1, KIB},
    {"cold", FIELD_BITS, IN_CREATE(options.flags), .max = DAYFLY_CREATE_COLD},
    {"volumes", FIELD_LEFT_OUT, .feature = "volumes"},
    {"", FIELD_TABLE, .fields = size_fields},
    {"env", FIELD_OBJECT, IN_CREATE(variables)},
    {"user", FIELD_STRING, IN_CREATE(options.user), false, 1, NAME_MAX},
    {"cwd", FIELD_STRING, IN_CREATE(options.cwd), false, 1, PATH_MAX - 1},
    {"on_ttl", FIELD_CHOICE, IN_CREATE(on_ttl), .choices = on_ttl_names},
    {"auto_wake", FIELD_BITS, IN_CREATE(auto_wake), false, CHOSEN_OFF, CHOSEN_ON},
    {"private_ports", FIELD_BITS, IN_CREATE(private_ports), false, CHOSEN_OFF, CHOSEN_ON},
    {"preview_host", FIELD_STRING, IN_CREATE(preview_host), .max = 250},
    {"", FIELD_TABLE, .fields = sandbox_fields},
    {0},
};

const struct field fork_fields[] = {
    {"", FIELD_TABLE, .fields = sandbox_fields},
    {"count", FIELD_NUMBER, IN_CREATE(count), false, 1, DAYFLY_FORK_MAX},
    {0},
};

const struct field process_fields[] = {
    {"cmd", FIELD_STRING, IN_COMMAND(options.line), .max = LINK_JSON_MAX},
    {"argv", FIELD_STRINGS, IN_COMMAND(words), .max = LINK_JSON_MAX},
    {"timeout_seconds", FIELD_SECONDS, IN_COMMAND(options.timeout_ms), .max = SECONDS_MAX},
    {"cwd", FIELD_STRING, IN_COMMAND(options.cwd), .max = PATH_MAX - 1},
    {"user", FIELD_STRING, IN_COMMAND(options.user), .max = NAME_MAX},
    {"env", FIELD_OBJECT, IN_COMMAND(variables)},
    {"tty", FIELD_BITS, IN_COMMAND(options.flags), .max = DAYFLY_EXEC_TERMINAL},
    {"rows", FIELD_NUMBER, IN_COMMAND(rows), false, 1, UINT16_MAX},
    {"columns", FIELD_NUMBER, IN_COMMAND(columns), false, 1, UINT16_MAX},
    {0},
};

const struct field command_fields[] = {
    {"", FIELD_TABLE, .fields = process_fields},
    {"stdin_base64", FIELD_STRING, IN_COMMAND(input), .max = LINK_JSON_MAX},
    {"shell", FIELD_STRING, IN_COMMAND(options.shell), false, 1, KIB},
    {"detach", FIELD_BITS, IN_COMMAND(options.flags), .max = DAYFLY_EXEC_DETACH},
    {0},
};

const struct field image_fields[] = {
    {"name", FIELD_STRING, IN_REQUEST(name), true, 0, KIB},
    {"image", FIELD_STRING, IN_BUILD(image), false, 1, KIB},
    {"dockerfile", FIELD_STRING, IN_BUILD(options.dockerfile), false, 1, KIB},
    {"target", FIELD_STRING, IN_BUILD(options.target), false, 1, KIB},
    {"build_args", FIELD_OBJECT, IN_BUILD(arguments)},
    {"start", FIELD_STRING, IN_BUILD(options.start), false, 1, LINK_JSON_MAX},
    {"ready", FIELD_STRING, IN_BUILD(options.ready), false, 1, LINK_JSON_MAX},
    {"refresh", FIELD_BITS, IN_BUILD(options.flags), .max = DAYFLY_BUILD_REFRESH},
    {"", FIELD_TABLE, .fields = size_fields},
    {0},
};

const struct field signature_fields[] = {
    {"before", FIELD_STRING, IN_REQUEST(signature.before), true, 0, PATH_MAX + KIB},
    {"after", FIELD_STRING, IN_REQUEST(signature.after), true, 0, 32},
    {"digest", FIELD_STRING, IN_REQUEST(signature.digest), true, 1, 64},
    {0},
};

/* Keeps a new list alive for as long as the request, and returns it. */
static json_t *keep(struct request *request, json_t *list)
{
    request->kept = request->kept ?: json_array();
    return json_array_append_new(request->kept, list) < 0 ? NULL : list;
}

/* Appends "KEY=VALUE" for each member of an object of strings, which may be NULL. */
static int add_pairs(json_t *list, json_t *object, const char *field, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (!json_is_string(value) || strchr(key, '='))
            return error_set(err, EINVAL, "\"%s\" must have strings as values, and no '=' in a key",
                             field);
        if (json_array_append_new(list, json_sprintf("%s=%s", key, json_string_value(value))) < 0)
            return error_set(err, ENOMEM, "out of memory");
    }
    return 0;
}

static void add_choice(json_t *labels, const char *label, enum choice choice)
{
    if (choice != UNCHOSEN)
        json_array_append_new(labels,
                              json_sprintf("%s=%s", label, choice == CHOSEN_ON ? "true" : "false"));
}

static int add_settings(json_t *labels, const struct create_request *create, struct error *err)
{
    const char *host = create->preview_host;

    add_choice(labels, AUTO_WAKE_LABEL, create->auto_wake);
    add_choice(labels, PRIVATE_PORTS_LABEL, create->private_ports);
    if (host && host[0] && !text_is_name(host, SIZE_MAX, "._-:[]{}"))
        return error_set(err, EINVAL, "\"preview_host\" must be a host, such as app.test:{port}");
    if (host)
        json_array_append_new(labels, json_sprintf(PREVIEW_HOST_LABEL "=%s", host));
    return 0;
}

static int make_labels(struct request *request, struct error *err)
{
    json_t *labels =
        keep(request, json_pack("[o]", json_sprintf(OWNER_LABEL "=%s", request->owner)));

    TRY(add_pairs(labels, request->create.metadata, "metadata", err));
    for (size_t i = 1; i < json_array_size(labels); i++) {
        if (text_after(json_string_value(json_array_get(labels, i)), LABEL_PREFIX))
            return error_set(err, EINVAL,
                             "metadata that starts with " LABEL_PREFIX " is Dayfly's own");
    }
    TRY(add_settings(labels, &request->create, err));
    request->create.options.labels = labels ? json_borrow_strings(labels) : NULL;
    return 0;
}

static int convert_secret(struct dayfly_secret **made, const struct secret *typed,
                          struct error *err)
{
    if ((*made = malloc(sizeof **made)))
        **made = (struct dayfly_secret)SECRET_AS_OPTIONS(*typed);
    if (!*made || !(*made)->hosts || !(*made)->methods || !(*made)->paths)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

int request_check_secret(struct request *request, struct error *err)
{
    return convert_secret(&request->create.own_secrets[0], &request->secret, err);
}

static int convert_secrets(struct create_request *create, struct error *err)
{
    struct dayfly_egress *egress = &create->egress;

    for (size_t i = 0; i < json_array_size(create->typed_secrets); i++) {
        json_t *item = json_array_get(create->typed_secrets, i);
        struct secret typed = {0};

        if (!json_is_object(item))
            return error_set(err, EINVAL, "each of \"own_secrets\" must be an object");
        if (json_read_fields(item, secret_fields, &typed, err) < 0)
            return error_wrap(err, "\"own_secrets\"");
        TRY(convert_secret(&create->own_secrets[i], &typed, err));
    }
    egress->own_secrets = (const struct dayfly_secret *const *)create->own_secrets;
    egress->secrets = json_borrow_strings(create->secrets);
    egress->remove_secrets = json_borrow_strings(create->remove_secrets);
    return egress->secrets && egress->remove_secrets ? 0 : error_set(err, ENOMEM, "out of memory");
}

int request_check_create(struct request *request, struct error *err)
{
    struct create_request *create = &request->create;
    struct dayfly_egress *egress = &create->egress;
    bool is_persistent = create->persistence == PERSISTENT;

    if (is_persistent && request->ttl_seconds)
        return error_set(err, EINVAL, "a persistent sandbox has no \"ttl_seconds\"");
    create->count = create->count ?: 1;
    create->options.size = sizeof create->options;
    create->options.ttl_ms = is_persistent ? DAYFLY_TTL_NONE : request->ttl_seconds * 1000;
    create->options.flags |= create->on_ttl == ON_TTL_HIBERNATE ? DAYFLY_CREATE_HIBERNATE_AT_TTL
                             : create->on_ttl == ON_TTL_STOP    ? DAYFLY_CREATE_STOP_AT_TTL
                                                                : 0;
    create->options.egress = egress;
    egress->size = sizeof *egress;
    egress->mode =
        create->egress_mode ?: (create->allow ? DAYFLY_EGRESS_ALLOWED : DAYFLY_EGRESS_UNCHANGED);
    egress->allow = json_borrow_strings(create->allow);
    egress->deny = json_borrow_strings(create->deny);
    egress->remove_deny = json_borrow_strings(create->remove_deny);
    TRY(convert_secrets(create, err));
    TRY(make_labels(request, err));

    json_t *variables = keep(request, json_array());
    TRY(add_pairs(variables, create->variables, "env", err));
    create->options.env = json_borrow_strings(variables);
    if (!create->options.labels || !create->options.env || !egress->allow || !egress->deny ||
        !egress->remove_deny)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

int request_check_fork(struct request *request, struct error *err)
{
    TRY(request_check_create(request, err));
    if (request->create.count > 1)
        return error_set(err, EINVAL, "for more than one child, use fork-tree");
    return 0;
}

int request_check_lifetime(struct request *request, struct error *err)
{
    if (!request->ttl_seconds && !request->create.persistence)
        return error_set(err, EINVAL, "give \"ttl_seconds\" or \"persistent\"");
    return request_check_create(request, err);
}

static int decode_input(struct dayfly_exec_options *options, const char *text, struct error *err)
{
    size_t length = strlen(text);
    uint8_t *input = malloc(length + 1);

    options->input = input;
    if (!input)
        return error_set(err, ENOMEM, "out of memory");
    if (sodium_base642bin(input, length, text, length, NULL, &options->input_size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, EINVAL, "\"stdin_base64\" is not base64");
    return 0;
}

/* A client can name a directory whose bytes are not UTF-8, as a listing has shown it. */
static int unescape_directory(struct request *request, struct error *err)
{
    struct dayfly_exec_options *options = &request->command.options;
    char *copy = options->cwd ? strdup(options->cwd) : NULL;

    if (options->cwd && !copy)
        return error_set(err, ENOMEM, "out of memory");
    if (copy)
        utf8_unescape(copy);
    options->cwd = request->command.directory = copy;
    return 0;
}

int request_check_variables(struct request *request, struct error *err)
{
    json_t *variables = keep(request, json_array());

    TRY(add_pairs(variables, request->command.variables, "env", err));
    request->command.options.env = json_borrow_strings(variables);
    return request->command.options.env ? 0 : error_set(err, ENOMEM, "out of memory");
}

int request_check_attributes(struct request *request, struct error *err)
{
    struct attributes_request *attributes = &request->attributes;

    if (!attributes->typed && !attributes->removed)
        return 0;
    if (attributes->removed && strchr(attributes->removed, '='))
        return error_set(err, EINVAL, "\"remove_attributes\" must have no '='");

    json_t *changes = keep(request, json_pack("[s*]", attributes->removed));
    TRY(add_pairs(changes, attributes->typed, "attributes", err));
    attributes->changes = json_borrow_strings(changes);
    return attributes->changes ? 0 : error_set(err, ENOMEM, "out of memory");
}

int request_check_command(struct request *request, struct error *err)
{
    struct command_request *command = &request->command;
    struct dayfly_exec_options *options = &command->options;

    if (!options->line == (json_array_size(command->words) == 0))
        return error_set(err, EINVAL, "give either \"cmd\" or \"argv\"");

    TRY(request_check_variables(request, err));
    TRY(unescape_directory(request, err));
    options->size = sizeof *options;
    options->rows = (uint16_t)command->rows;
    options->columns = (uint16_t)command->columns;
    options->argv = options->line ? NULL : json_borrow_strings(command->words);
    if (!options->line && !options->argv)
        return error_set(err, ENOMEM, "out of memory");
    return decode_input(options, command->input ?: "", err);
}

int request_check_listing(struct request *request, struct error *err)
{
    return add_pairs(keep(request, json_array()), request->listing.metadata, "metadata", err);
}

int request_check_run(struct request *request, struct error *err)
{
    TRY(request_check_command(request, err));
    if (request->command.options.flags & DAYFLY_EXEC_DETACH)
        return error_set(err, EINVAL, "a run ends with its command, so that cannot be detached");
    request->create.options.flags |= DAYFLY_CREATE_ATTACHED;
    return request_check_create(request, err);
}

/* An image is pulled by a Dockerfile too, so that this happens in a sandbox and under the ceiling.
 */
int request_check_image(struct request *request, struct error *err)
{
    struct build_request *build = &request->build;
    struct dayfly_build_options *options = &build->options;
    json_t *arguments = keep(request, json_array());

    if (build->image && (options->dockerfile || options->target || build->arguments))
        return error_set(err, EINVAL,
                         "\"image\" excludes \"dockerfile\", \"target\" and \"build_args\"");
    if (build->image) {
        options->dockerfile_text = "ARG IMAGE\nFROM $IMAGE\n";
        json_array_append_new(arguments, json_sprintf("IMAGE=%s", build->image));
    } else {
        options->dockerfile = options->dockerfile ?: "Dockerfile";
    }
    TRY(add_pairs(arguments, build->arguments, "build_args", err));
    request->create.egress.size = sizeof request->create.egress;
    options->size = sizeof *options;
    options->egress = &request->create.egress;
    options->cpus = request->create.options.cpus;
    options->memory_mib = request->create.options.memory_mib;
    options->disk_mib = request->create.options.disk_mib;
    options->build_args = json_borrow_strings(arguments);
    return options->build_args ? 0 : error_set(err, ENOMEM, "out of memory");
}

void request_free(struct request *request)
{
    const struct dayfly_exec_options *command = &request->command.options;
    const struct dayfly_egress *egress = &request->create.egress;
    const void *arrays[] = {request->create.options.labels,
                            request->create.options.env,
                            request->build.options.build_args,
                            egress->allow,
                            egress->deny,
                            egress->remove_deny,
                            egress->secrets,
                            egress->remove_secrets,
                            command->argv,
                            command->env,
                            command->input,
                            request->attributes.changes,
                            request->command.directory};

    for (size_t i = 0; i < ARRAY_LEN(arrays); i++)
        free((void *)arrays[i]);
    for (struct dayfly_secret **own = request->create.own_secrets; *own; own++) {
        free((void *)(*own)->hosts);
        free((void *)(*own)->methods);
        free((void *)(*own)->paths);
        free(*own);
    }
    json_decref(request->kept);
    *request = (struct request){0};
}
