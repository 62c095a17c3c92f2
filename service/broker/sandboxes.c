/* The calls about a sandbox's life. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/folder.h"
#include "base/text.h"
#include "sandbox/berth.h"
#include "service/broker/call.h"
#include "service/broker/create_request.h"
#include "service/broker/overrun.h"
#include "service/broker/previews.h"
#include "service/broker/quota.h"
#include "store/stored.h"
#include "store/template.h"

#define DEFAULT_TTL_MS 3600000

json_t *describe_time(uint64_t seconds_since_1970)
{
    time_t seconds = (time_t)seconds_since_1970;
    struct tm parts = {0};

    gmtime_r(&seconds, &parts);
    return json_sprintf("%04d-%02d-%02dT%02d:%02d:%02dZ", parts.tm_year + 1900, parts.tm_mon + 1,
                        parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

static json_t *describe_labels(const char *const *labels)
{
    json_t *metadata = json_object();

    for (; *labels; labels++) {
        size_t length = strcspn(*labels, "=");

        if (!text_after(*labels, LABEL_PREFIX))
            json_object_setn_new(metadata, *labels, length, json_string(*labels + length + 1));
    }
    return metadata;
}

json_t *describe_usage(const struct dayfly_info *info)
{
    return json_pack("{sI sI sI sI sI sI sI}", "cpu_ms", (json_int_t)info->cpu_used_ms,
                     "memory_bytes", (json_int_t)info->memory_used_bytes, "shared_memory_bytes",
                     (json_int_t)info->memory_shared_bytes, "peak_memory_bytes",
                     (json_int_t)info->memory_peak_bytes, "disk_bytes",
                     (json_int_t)info->disk_used_bytes, "sent_bytes", (json_int_t)info->sent_bytes,
                     "received_bytes", (json_int_t)info->received_bytes);
}

json_t *describe_sandbox(const struct dayfly_info *info, const char *node)
{
    bool persistent = info->ttl_left_ms == DAYFLY_TTL_NONE;

    return json_pack(
        "{ss ss ss sI sI sI so so sb so so sI so? ss? so so ss*}", "id", info->id, "template",
        info->template_name, "status", info->state, "cpu", (json_int_t)info->cpus, "memory_mb",
        (json_int_t)info->memory_mib, "disk_mb", (json_int_t)info->disk_mib, "created_at",
        describe_time(info->created), "metadata", describe_labels(info->labels), "persistent",
        persistent, "ttl_seconds",
        persistent ? json_null() : json_integer((json_int_t)howmany(info->ttl_left_ms, 1000)),
        "usage", describe_usage(info), "cold_boots", (json_int_t)info->cold_boots, "ended_at",
        info->ended ? describe_time(info->ended) : NULL, "cause", info->ended ? info->cause : NULL,
        "preview_url", previews_describe_by_id(info->id), "signed_previews",
        previews_describe(info->id), "node", node[0] ? node : NULL);
}

static int keep_description(void *result, const struct dayfly_info *info)
{
    return (*(json_t **)result = describe_sandbox(info, settings.node_name)) == NULL;
}

int call_inspect(struct call *call)
{
    return dayfly_inspect(call->sandbox, keep_description, &call->result);
}

static int send_if_owned(void *context, const struct dayfly_info *info)
{
    struct call *call = context;

    return strcmp(owner_of_sandbox(info).id, call->key.id) == 0
               ? call_send_item(call, describe_sandbox(info, settings.node_name))
               : 0;
}

int call_list(struct call *call)
{
    return dayfly_list(send_if_owned, call);
}

/* As keep_description, and enters a new sandbox into the usage table. */
static int adopt(void *result, const struct dayfly_info *info)
{
    usage_note_info(NULL, info);
    return keep_description(result, info);
}

/* It is 0 for a source that cannot be read, whose create then fails and says why. */
static uint64_t memory_mib_of(const struct dayfly_create_options *options)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO_CLOSE int store = home_find(options->snapshot ? HOME_SNAPSHOTS : HOME_TEMPLATES);
    const char *name = options->template_name;
    struct error ignored;

    if (!options->snapshot)
        return template_open(&template, store, name, name, &ignored) < 0 ? 0 : template.memory_mib;

    AUTO_CLOSE int folder = folder_open(store, options->snapshot);
    return manifest_read(&manifest, folder, &ignored) < 0 ? 0 : manifest.memory_mib;
}

/* With a berth, the node that has placed it has seen to the quota. */
int call_launch(struct call *call, json_t *body, uint64_t flags)
{
    AUTO(create_request_free) struct create_request request = {0};
    struct stored_name stored;

    TRY(create_request_read(&request, body, REQUEST_CREATE, call->key.id, last_error()));

    if (request.cold)
        flags |= DAYFLY_CREATE_COLD;

    struct dayfly_create_options options = {sizeof options, flags, .ttl_ms = request.ttl_ms,
                                            .labels = request.labels, .egress = &request.egress};
    if (request.snapshot) {
        TRY(snapshot_stored_name(&call->key, request.snapshot, &stored));
        options.snapshot = call->source ?: stored.text;
    } else if (!(options.template_name = templates_resolve(request.template_name))) {
        return -1;
    }
    if (berths_count() == 0)
        TRY(quota_claim(call, (struct amounts){1, memory_mib_of(&options)}));
    TRY(usage_reserve(1, berths_count() == 0, last_error()));
    if (!(call->sandbox = dayfly_create(&options)))
        return request.snapshot && !call->source ? snapshot_explain(request.snapshot) : -1;
    text_copy(call->id.text, sizeof call->id.text, dayfly_id(call->sandbox));
    TRY(dayfly_inspect(call->sandbox, adopt, &call->result));
    berths_close();
    usage_release();
    return 0;
}

int call_create(struct call *call)
{
    return call_launch(call, call->body, 0);
}

int call_read_fork(struct call *call, uint64_t most, struct create_request *request)
{
    TRY(create_request_read(request, call->body, REQUEST_FORK, call->key.id, last_error()));
    if (request->count > most)
        return error_set(last_error(), EINVAL, "for more than one child, use fork-tree");
    return 0;
}

int call_take_children(dayfly_sandbox **children, size_t count, json_t *made)
{
    for (size_t i = 0; i < count; i++) {
        json_t *child;

        TRY(dayfly_inspect(children[i], adopt, &child));
        json_array_append_new(made, child);
    }
    berths_close();
    return 0;
}

static int make_children(struct call *call, uint64_t most, json_t *made)
{
    AUTO(create_request_free) struct create_request request = {0};
    dayfly_sandbox *children[DAYFLY_FORK_MAX];
    struct amounts price;

    TRY(call_read_fork(call, most, &request));

    struct dayfly_fork_options options = {sizeof options, 0, request.ttl_ms, request.labels,
                                          &request.egress};
    TRY(quota_price_copy(call, request.count, &price));
    TRY(quota_claim(call, price));
    TRY(usage_reserve((unsigned)request.count, true, last_error()));
    TRY(dayfly_fork(call->sandbox, &options, children, request.count));
    quota_charge(call, price);
    return call_take_children(children, request.count, made);
}

int call_fork(struct call *call)
{
    AUTO_JSON *made = json_array();

    TRY(make_children(call, 1, made));
    call->result = json_incref(json_array_get(made, 0));
    return 0;
}

int call_fork_tree(struct call *call)
{
    call->result = json_pack("{s[]}", "children");
    return make_children(call, DAYFLY_FORK_MAX, json_object_get(call->result, "children"));
}

int call_kill(struct call *call)
{
    TRY(dayfly_kill(call->sandbox));
    usage_forget(call->id.text);
    return 0;
}

int call_set_lifecycle(struct call *call)
{
    AUTO(create_request_free) struct create_request request = {0};

    TRY(create_request_read(&request, call->body, REQUEST_LIFECYCLE, call->key.id, last_error()));
    if (!request.ttl_ms && !json_is_false(json_object_get(call->body, "persistent")))
        return error_set(last_error(), EINVAL, "give \"ttl_seconds\" or \"persistent\"");
    if (!request.ttl_ms) {
        TRY(call_inspect(call));
        if (json_is_false(json_object_get(call->result, "persistent")))
            return 0;
    }
    TRY(dayfly_set_ttl(call->sandbox, request.ttl_ms ?: DEFAULT_TTL_MS));
    return call_inspect(call);
}

int call_pause(struct call *call)
{
    TRY(dayfly_pause(call->sandbox));
    overrun_leave_paused(call->id.text);
    return 0;
}

int call_resume(struct call *call)
{
    TRY(overrun_admit(call, NEEDS_START));
    return dayfly_resume(call->sandbox);
}

int call_hibernate(struct call *call)
{
    TRY(dayfly_hibernate(call->sandbox));
    usage_note(call->id.text, (struct owner){0}, false);
    return 0;
}

int call_logs(struct call *call)
{
    const char *follow = json_string_value(json_object_get(call->body, "follow"));

    if (follow && strcmp(follow, "false") != 0 && strcmp(follow, "0") != 0)
        return error_set(last_error(), ENOTSUP,
                         "this is not supported: the console cannot be followed");
    if (call->ended) {
        json_t *console = json_object_get(call->ended, "console");

        return call_send_data(call, json_string_value(console), json_string_length(console));
    }
    return dayfly_read_log(call->sandbox, call_send_data, call);
}
