/* The calls about a sandbox's lifecycle. */
#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "service/broker/overrun.h"
#include "service/broker/own_templates.h"
#include "service/broker/placement.h"
#include "service/broker/previews.h"
#include "service/broker/quota.h"
#include "store/location.h"
#include "store/named.h"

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

/* The snapshot's name in the store starts with its key's id. A node that is absent gives none. */
static json_t *describe_lineage(const struct dayfly_info *info)
{
    const char *rest = text_after(info->snapshot ?: "", owner_of_sandbox(info).id);
    const char *snapshot = text_after(rest ?: "", ".");
    bool is_fork = info->parent && info->parent[0];

    return json_pack("{ss? ss? ss?}", "parent_id", is_fork ? info->parent : NULL, "tree_id",
                     is_fork ? info->fork : NULL, "snapshot_id", snapshot);
}

static bool wakes_for_use(const struct dayfly_info *info)
{
    return strcmp(label_of_sandbox(info, AUTO_WAKE_LABEL), "false") != 0;
}

static json_t *describe_settings(const struct dayfly_info *info)
{
    const char *host = label_of_sandbox(info, PREVIEW_HOST_LABEL);

    return json_pack("{sI so? ss sb sb ss?}", "created_ms",
                     (json_int_t)(info->created_ms ?: info->created * 1000), "expires_ms",
                     info->expires_ms ? json_integer((json_int_t)info->expires_ms) : NULL, "on_ttl",
                     info->on_ttl ?: on_ttl_names[ON_TTL_END], "auto_wake", wakes_for_use(info),
                     "private_ports", previews_are_private(info), "preview_host",
                     host[0] ? host : NULL);
}

json_t *describe_sandbox(const struct dayfly_info *info, const char *node)
{
    bool persistent = info->ttl_left_ms == DAYFLY_TTL_NONE;

    json_t *described = json_pack(
        "{ss ss ss sI sI sI so so sb so so sI so? ss? so so ss* ss}", "id", info->id, "template",
        own_template_shown_name(info->template_name), "status", info->state, "cpu",
        (json_int_t)info->cpus, "memory_mb", (json_int_t)info->memory_mib, "disk_mb",
        (json_int_t)info->disk_mib, "created_at", describe_time(info->created), "metadata",
        describe_labels(info->labels), "persistent", persistent, "ttl_seconds",
        persistent ? json_null() : json_integer((json_int_t)howmany(info->ttl_left_ms, 1000)),
        "usage", describe_usage(info), "cold_boots", (json_int_t)info->cold_boots, "ended_at",
        info->ended ? describe_time(info->ended) : NULL, "cause", info->ended ? info->cause : NULL,
        "preview_url", previews_describe_by_id(info->id), "signed_previews",
        previews_describe(info->id), "node", node[0] ? node : NULL, "key",
        owner_of_sandbox(info).id);

    json_object_update_new(described, describe_lineage(info));
    json_object_update_new(described, describe_settings(info));
    return described;
}

static int keep_description(void *result, const struct dayfly_info *info)
{
    return (*(json_t **)result = describe_sandbox(info, settings.node_name)) == NULL;
}

int call_inspect(struct call *call)
{
    return dayfly_inspect(call->sandbox, keep_description, &call->result);
}

bool call_owns(const struct call *call, const struct dayfly_info *info)
{
    return call->key.id[0] && strcmp(owner_of_sandbox(info).id, call->key.id) == 0;
}

/* Adds a new sandbox to the usage table, and stores its description in `*result`. Its disk's growth
 * counts from now, since it may pass the storage quota before it is first measured. */
static int register_sandbox(void *result, const struct dayfly_info *info)
{
    uint64_t bytes = info->disk_used_bytes;

    usage_note_info(NULL, info);
    usage_set_growth(info->id, (struct growth){true, .bytes = bytes, .baseline = bytes});
    return keep_description(result, info);
}

static struct size size_of(const struct dayfly_create_options *options)
{
    return (struct size){options->cpus, options->memory_mib, options->disk_mib};
}

int call_find_source(const struct call *call, struct sandbox_spec *spec)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    const struct dayfly_create_options *options = &call->request.create.options;
    struct stored_name stored;

    if (!options->snapshot) {
        TRY(quota_admit_disk(call, options->disk_mib));
        TRY(own_templates_resolve(&call->key, options->template_name, spec));
        spec_resize(spec, size_of(options));
        return 0;
    }
    TRY(snapshot_stored_name(&call->key, options->snapshot, &stored));
    if (named_open(NULL, &manifest, stored.text, STORED_WHOLE, last_error()) < 0)
        return snapshot_explain(options->snapshot);
    *spec = manifest.spec;
    spec->labels = NULL;
    return 0;
}

void call_close_berths(struct call *call)
{
    for (; call->berth_count > 0; call->berths[call->berth_count] = NULL)
        dayfly_berth_close(call->berths[--call->berth_count]);
}

/* If the call has a berth, the node that placed the sandbox has claimed the quota already. */
int call_create(struct call *call)
{
    struct dayfly_create_options options = call->request.create.options;
    const char *snapshot = options.snapshot;
    struct sandbox_spec spec = {0};
    struct stored_name stored;

    TRY(call->source ? 0 : call_find_source(call, &spec));
    TRY(snapshot ? snapshot_stored_name(&call->key, snapshot, &stored) : 0);
    options.template_name = snapshot ? NULL : spec.template_name;
    options.snapshot = snapshot ? call->source ?: stored.text : NULL;
    options.transfer = call->source ? settings.placement->loans : NULL;
    options.berth = call->berths[0];

    TRY(options.berth ? 0 : quota_claim(call, (struct amounts){1, spec.memory_mib}));
    TRY(snapshot ? 0 : templates_admit_size(call, spec.template_name, size_of(&options)));
    TRY(usage_reserve(1, !options.berth));
    if (!(call->sandbox = dayfly_create(&options)))
        return snapshot && !call->source ? snapshot_explain(snapshot) : -1;
    text_copy(call->id.text, sizeof call->id.text, dayfly_id(call->sandbox));

    int result = dayfly_inspect(call->sandbox, register_sandbox, &call->result);
    call_close_berths(call);
    usage_release();
    return result;
}

static struct dayfly_fork_options fork_options_of(const struct call *call)
{
    const struct dayfly_create_options *asked = &call->request.create.options;

    return (struct dayfly_fork_options){sizeof(struct dayfly_fork_options), .ttl_ms = asked->ttl_ms,
                                        asked->labels, asked->egress, call->berths};
}

static int register_children(dayfly_sandbox **children, size_t count, json_t *made)
{
    for (size_t i = 0; i < count; i++) {
        json_t *child;

        TRY(dayfly_inspect(children[i], register_sandbox, &child));
        json_array_append_new(made, child);
    }
    return 0;
}

int call_start_children(struct call *call, dayfly_snapshot *from, json_t *made)
{
    struct dayfly_fork_options options = fork_options_of(call);
    dayfly_sandbox *children[DAYFLY_FORK_MAX];

    TRY(dayfly_snapshot_start(from, &options, children, call->berth_count));
    TRY(register_children(children, call->berth_count, made));
    call_close_berths(call);
    return 0;
}

/* Starts the children that another node has placed here, from the snapshot that it has lent. */
int call_adopt(struct call *call)
{
    if (!call->source || !location_is_url(call->source))
        return error_set(last_error(), EINVAL, "a lent snapshot must be given by its URL");

    dayfly_snapshot *lent = dayfly_snapshot_open(call->source, settings.placement->loans);
    int result = lent ? call_start_children(call, lent, call->result = json_array()) : -1;

    dayfly_snapshot_close(lent);
    return result;
}

void call_answer_fork(struct call *call, json_t *made)
{
    call->result = call->operation->id == OP_FORK ? json_incref(json_array_get(made, 0))
                                                  : json_pack("{sO}", "children", made);
}

int call_fork(struct call *call)
{
    struct dayfly_fork_options options = fork_options_of(call);
    dayfly_sandbox *children[DAYFLY_FORK_MAX];
    uint64_t count = call->request.create.count;
    AUTO_JSON *made = json_array();
    struct amounts price;

    TRY(quota_price_copy(call, count, &price));
    TRY(quota_claim(call, price));
    TRY(usage_reserve((unsigned)count, true));
    TRY(dayfly_fork(call->sandbox, &options, children, count));
    quota_charge(call, price);
    TRY(register_children(children, count, made));
    call_answer_fork(call, made);
    return 0;
}

int call_wake_here(struct call *call)
{
    struct dayfly_wake_options options = {sizeof options, call->request.wake_flags,
                                          .ceiling = settings.ceiling, .berth = call->berths[0],
                                          .ttl_ms = call->request.wake_ttl_seconds * 1000};

    TRY(quota_admit_wake(call));
    dayfly_close(call->sandbox);
    if ((call->sandbox = dayfly_wake_with(call->id.text, &options)))
        usage_note(call->id.text, true);
    usage_release();
    return call->sandbox ? 0 : -1;
}

int call_wake(struct call *call)
{
    return dayfly_settle(call->sandbox) == DAYFLY_HANDLE_LIVE ? 0 : settings.placement->wake(call);
}

static int note_wakes_for_use(void *wakes, const struct dayfly_info *info)
{
    *(bool *)wakes = wakes_for_use(info) || info->keeper_pid != 0;
    return 0;
}

int call_wake_for_use(struct call *call)
{
    bool wakes = true;

    if (dayfly_settle(call->sandbox) == DAYFLY_HANDLE_LIVE)
        return 0;

    /* The call's own handle may be from before the sandbox hibernated. */
    AUTO_HANDLE *current = dayfly_open(call->id.text);
    TRY(current ? dayfly_inspect(current, note_wakes_for_use, &wakes) : 0);
    if (!wakes)
        return error_set(last_error(), FAULT_CONFLICT,
                         "the sandbox is not running, and no call wakes it by itself; wake it");
    return settings.placement->wake(call);
}

int call_kill(struct call *call)
{
    TRY(dayfly_kill(call->sandbox));
    usage_forget(call->id.text);
    return 0;
}

/* "persistent": false gives a persistent sandbox the default TTL, and leaves any other's alone. */
int call_set_lifecycle(struct call *call)
{
    uint64_t ttl_ms = call->request.create.options.ttl_ms;

    if (!ttl_ms) {
        TRY(call_inspect(call));
        if (!json_get_bool(call->result, "persistent"))
            return 0;
    }
    TRY(dayfly_set_ttl(call->sandbox, ttl_ms ?: DAYFLY_TTL_DEFAULT_MS));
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
    TRY(overrun_admit(call, OVERRUN_START));
    return dayfly_resume(call->sandbox);
}

int call_hibernate(struct call *call)
{
    TRY(dayfly_hibernate_with(call->sandbox, call->request.hibernate_flags));
    usage_note(call->id.text, false);
    return 0;
}

int call_logs(struct call *call)
{
    if (call->ended) {
        json_t *console = json_object_get(call->ended, "console");

        return call_send_data(call, json_string_value(console), json_string_length(console));
    }
    return dayfly_read_log(call->sandbox, call_send_data, call);
}

static int send_line(void *call, const char *line)
{
    return call_send_item(call, json_pack("{ss}", "line", line));
}

/* An empty first LINK_DATA frame begins the response. */
int call_follow_logs(struct call *call)
{
    TRY(call_end_with_caller(call));
    TRY(link_send(&call->link, LINK_DATA, NULL, 0, last_error()));
    return dayfly_follow_log(call->sandbox, send_line, call);
}
