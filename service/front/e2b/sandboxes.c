/* The routes about a sandbox's lifecycle. What E2B calls a pause is a hibernation here, and its
 * timeout is the TTL. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/e2b/handlers.h"

/* The SDKs choose their features by the version of E2B's server in the guest. */
#define ENVD_VERSION "0.6.4"
#define TIMEOUT_DEFAULT_SECONDS 300
#define NEVER_MS UINT64_C(253370764800000) /* the year 9999 */

/* The fields of all the requests in this file. */
struct asked {
    const char *template;
    uint64_t timeout, cpus, memory_mib, count;
    uint64_t auto_pause, memory, internet; /* each is an enum e2b_switch */
    bool auto_resume, is_secure;
    json_t *metadata, *variables, *network, *mcp;
};

#define IN_ASKED(member) offsetof(struct asked, member)

/* clang-format off */
#define TIMEOUT_FIELD(name, required) {name, FIELD_NUMBER, IN_ASKED(timeout), required, 0, SECONDS_MAX}
/* clang-format on */

static const struct field create_fields_of_e2b[] = {
    {"templateID", FIELD_STRING, IN_ASKED(template), true, 1, PART_MAX - 1},
    TIMEOUT_FIELD("timeout", false),
    {"cpuCount", FIELD_NUMBER, IN_ASKED(cpus), false, 1, SPEC_CPUS_MAX},
    {"memoryMB", FIELD_NUMBER, IN_ASKED(memory_mib), false, SPEC_MEMORY_MIB_MIN,
     SPEC_MEMORY_MIB_MAX},
    SWITCH_FIELD("autoPause", IN_ASKED(auto_pause)),
    SWITCH_FIELD("autoPauseMemory", IN_ASKED(memory)),
    {"autoResume", FIELD_NESTED, .fields = FIELDS({"enabled", FIELD_BOOL, IN_ASKED(auto_resume)})},
    SWITCH_FIELD("allow_internet_access", IN_ASKED(internet)),
    {"network", FIELD_OBJECT, IN_ASKED(network)},
    {"metadata", FIELD_OBJECT, IN_ASKED(metadata)},
    {"envVars", FIELD_OBJECT, IN_ASKED(variables)},
    /* Every sandbox needs its token, which the SDKs send whatever they have asked for. */
    {"secure", FIELD_BOOL, IN_ASKED(is_secure)},
    /* The SDKs start the MCP gateway themselves, with a command. */
    {"mcp", FIELD_OBJECT, IN_ASKED(mcp)},
    {"pausedRetentionSeconds", FIELD_LEFT_OUT, .feature = "time limit for a paused sandbox"},
    {"iam", FIELD_LEFT_OUT, .feature = "workload identities"},
    {"volumeMounts", FIELD_LEFT_OUT, .feature = "volumes"},
    {0},
};

static const struct field connect_fields[] = {
    TIMEOUT_FIELD("timeout", false),
    SWITCH_FIELD("memory", IN_ASKED(memory)),
    {"autoPause", FIELD_LEFT_OUT, .feature = "way to change that after the create"},
    {"cpuCount", FIELD_LEFT_OUT, .feature = "way to resize a sandbox"},
    {"memoryMB", FIELD_LEFT_OUT, .feature = "way to resize a sandbox"},
    {0},
};

static int read_asked(struct e2b_call *call, const struct field *fields, struct asked *asked)
{
    *asked = (struct asked){.timeout = TIMEOUT_DEFAULT_SECONDS, .count = 1};
    TRY(e2b_read_message(call, fields, asked));
    asked->timeout = MAX(asked->timeout, 1);
    return 0;
}

static json_t *describe_basics(json_t *sandbox)
{
    const char *template = e2b_show_template(json_get_string(sandbox, "template") ?: "");

    return json_pack("{sO ss ss ss ss sO sO}", "sandboxID", json_object_get(sandbox, "id"),
                     "templateID", template, "alias", template, "clientID", "dayfly", "envdVersion",
                     ENVD_VERSION, "cpuCount", json_object_get(sandbox, "cpu"), "memoryMB",
                     json_object_get(sandbox, "memory_mb"));
}

/* Adds what a client needs to reach the sandbox. Without a domain, the SDKs would put its id into a
 * host name of E2B's. */
static json_t *add_access(const struct e2b_call *call, json_t *described)
{
    const char *id = json_get_string(described, "sandboxID") ?: "";
    const char *domain = call->exchange->site->preview_authority;
    struct key key;

    key_identify(&key, call->exchange->key);
    json_object_update_new(
        described, json_pack("{ss ss ss}", "domain", domain[0] ? domain : "no-previews.invalid",
                             "envdAccessToken", token_make(&key, TOKEN_ACCESS, id).text,
                             "trafficAccessToken", token_make(&key, TOKEN_TRAFFIC, id).text));
    return described;
}

static uint64_t end_of(json_t *sandbox)
{
    uint64_t expires_ms = (uint64_t)json_get_integer(sandbox, "expires_ms");

    if (json_get_bool(sandbox, "persistent"))
        return NEVER_MS;
    return expires_ms
               ?: clock_date_ms() + 1000 * (uint64_t)json_get_integer(sandbox, "ttl_seconds");
}

json_t *e2b_describe_sandbox(json_t *sandbox)
{
    json_t *described = describe_basics(sandbox);

    json_object_update_new(described,
                           json_pack("{so so sO ss sO s[] sn sn}", "startedAt",
                                     e2b_time((uint64_t)json_get_integer(sandbox, "created_ms")),
                                     "endAt", e2b_time(end_of(sandbox)), "diskSizeMB",
                                     json_object_get(sandbox, "disk_mb"), "state",
                                     e2b_is_running(sandbox) ? "running" : "paused", "metadata",
                                     json_object_get(sandbox, "metadata"), "volumeMounts",
                                     "pausedRetentionSeconds", "expiresAt"));
    return described;
}

static json_t *compose_create(const struct asked *asked, struct error *err)
{
    const char *on_ttl = asked->auto_pause != SWITCH_ON ? "end"
                         : asked->memory == SWITCH_OFF  ? "stop"
                                                        : "hibernate";
    AUTO_JSON *body = json_pack("{sI ss sb sO* sO*}", "ttl_seconds", (json_int_t)asked->timeout,
                                "on_ttl", on_ttl, "auto_wake", asked->auto_resume, "metadata",
                                asked->metadata, "env", asked->variables);

    if (asked->cpus)
        json_set_number(body, "cpu", asked->cpus);
    if (asked->memory_mib)
        json_set_number(body, "memory_mb", asked->memory_mib);
    return e2b_translate_network(body, asked->network, asked->internet, err) < 0
               ? NULL
               : json_incref(body);
}

static json_t *create_from(struct e2b_call *call, json_t *body, const struct e2b_name *name)
{
    json_t *whole = json_copy(body);

    json_object_set_new(whole, name->is_snapshot ? "from_snapshot" : "template",
                        json_string(name->text));
    if (name->is_default)
        json_object_update_new(whole,
                               json_pack("{ss ss}", "user", E2B_USER, "cwd", "/home/" E2B_USER));
    return e2b_ask(call, OP_CREATE, whole);
}

/* A name that no template has may be a snapshot's. If not, the first failure says more. */
static json_t *create(struct e2b_call *call, json_t *body, struct e2b_name name)
{
    json_t *sandbox = create_from(call, body, &name);

    if (sandbox || call->err->code != FAULT_NOT_FOUND || name.is_snapshot || name.is_default)
        return sandbox;

    struct error first = *call->err;
    name.is_snapshot = true;
    if (!(sandbox = create_from(call, body, &name)) &&
        (call->err->code == FAULT_NOT_FOUND || call->err->code == FAULT_INVALID))
        *call->err = first;
    return sandbox;
}

int e2b_create(struct e2b_call *call)
{
    struct e2b_name name;
    struct asked asked;

    if (message_header(&call->exchange->request, "Idempotency-Key"))
        return error_set(call->err, FAULT_UNSUPPORTED,
                         "this is not supported: Dayfly has no idempotency keys");
    TRY(read_asked(call, create_fields_of_e2b, &asked));
    TRY(e2b_read_name(&name, asked.template, call->err));

    AUTO_JSON *body = compose_create(&asked, call->err);
    AUTO_JSON *sandbox = body ? create(call, body, name) : NULL;
    return sandbox
               ? e2b_respond(call, HTTP_STATUS_CREATED, add_access(call, describe_basics(sandbox)))
               : -1;
}

static json_t *inspect(struct e2b_call *call)
{
    return e2b_ask(call, OP_INSPECT, json_object());
}

static int set_ttl(struct e2b_call *call, uint64_t seconds)
{
    return e2b_tell(call, OP_SET_LIFECYCLE, json_pack("{sI}", "ttl_seconds", (json_int_t)seconds));
}

/* Leaves a longer TTL alone, and a persistent sandbox too. */
static int extend_ttl(struct e2b_call *call, json_t *sandbox, uint64_t seconds)
{
    if (json_get_bool(sandbox, "persistent") ||
        (uint64_t)json_get_integer(sandbox, "ttl_seconds") >= seconds)
        return 0;
    return set_ttl(call, seconds);
}

static int wake(struct e2b_call *call, int status)
{
    struct asked asked;

    TRY(read_asked(call, connect_fields, &asked));
    TRY(e2b_tell(call, OP_WAKE,
                 json_pack("{sI sb}", "ttl_seconds", (json_int_t)asked.timeout, "cold",
                           asked.memory == SWITCH_OFF)));

    AUTO_JSON *sandbox = inspect(call);
    TRY(sandbox ? extend_ttl(call, sandbox, asked.timeout) : -1);
    TRY(e2b_is_running(sandbox) ? 0 : e2b_tell(call, OP_RESUME, json_object()));
    return e2b_respond(call, status, add_access(call, describe_basics(sandbox)));
}

int e2b_connect(struct e2b_call *call)
{
    return wake(call, HTTP_STATUS_OK);
}

int e2b_resume(struct e2b_call *call)
{
    return wake(call, HTTP_STATUS_CREATED);
}

int e2b_get(struct e2b_call *call)
{
    AUTO_JSON *sandbox = inspect(call);
    json_t *network = sandbox ? e2b_describe_network(call, sandbox) : NULL;

    if (!network)
        return -1;

    bool pauses = strcmp(json_get_string(sandbox, "on_ttl") ?: "end", "end") != 0;
    json_t *described = add_access(call, e2b_describe_sandbox(sandbox));
    if (e2b_denies_everything(network))
        json_object_set_new(described, "allowInternetAccess", json_false());
    json_object_update_new(described, json_pack("{so s{ss sb}}", "network", network, "lifecycle",
                                                "onTimeout", pauses ? "pause" : "kill",
                                                "autoResume", json_get_bool(sandbox, "auto_wake")));
    return e2b_respond(call, HTTP_STATUS_OK, described);
}

int e2b_kill(struct e2b_call *call)
{
    TRY(e2b_tell(call, OP_KILL, json_object()));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

int e2b_set_timeout(struct e2b_call *call)
{
    struct asked asked;

    TRY(read_asked(call, FIELDS(TIMEOUT_FIELD("timeout", true)), &asked));
    TRY(set_ttl(call, asked.timeout));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

int e2b_refresh(struct e2b_call *call)
{
    struct asked asked;

    TRY(read_asked(call, FIELDS(TIMEOUT_FIELD("duration", false)), &asked));

    AUTO_JSON *sandbox = inspect(call);
    TRY(sandbox ? extend_ttl(call, sandbox, asked.timeout) : -1);
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

/* The SDKs take 409 to mean that the sandbox was paused already, so no failure may have it. */
int e2b_pause(struct e2b_call *call)
{
    struct asked asked;

    TRY(read_asked(call,
                   FIELDS(SWITCH_FIELD("memory", IN_ASKED(memory)),
                          {"requireHealthyGuest", FIELD_LEFT_OUT, .feature = "such check"}),
                   &asked));

    AUTO_JSON *sandbox = inspect(call);
    const char *status = json_get_string(sandbox, "status");
    if (!status)
        return -1;
    if (strcmp(status, "hibernated") == 0 || strcmp(status, "stopped") == 0)
        return error_set(call->err, FAULT_CONFLICT, "the sandbox is paused already");
    if (e2b_tell(call, OP_HIBERNATE, json_pack("{sb}", "cold", asked.memory == SWITCH_OFF)) == 0)
        return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
    if (call->err->code == FAULT_CONFLICT)
        call->err->code = FAULT_INTERNAL;
    return -1;
}

int e2b_fork(struct e2b_call *call)
{
    struct asked asked;
    json_t *child;
    size_t index;

    TRY(read_asked(call,
                   FIELDS(TIMEOUT_FIELD("timeout", false),
                          {"count", FIELD_NUMBER, IN_ASKED(count), false, 1, DAYFLY_FORK_MAX}),
                   &asked));

    AUTO_JSON *forked = e2b_ask(call, OP_FORK_TREE,
                                json_pack("{sI sI}", "count", (json_int_t)asked.count,
                                          "ttl_seconds", (json_int_t)asked.timeout));
    if (!forked)
        return -1;

    json_t *results = json_array();
    json_array_foreach (json_object_get(forked, "children"), index, child)
        json_array_append_new(
            results, json_pack("{so}", "sandbox", add_access(call, describe_basics(child))));
    return e2b_respond(call, HTTP_STATUS_CREATED, results);
}
