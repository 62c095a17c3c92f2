#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "sandbox/sandbox.h"
#include "store/dormant.h"
#include "store/ended.h"
#include "store/home.h"

#define LOG_SIZE_MAX (4 * MIB)
#define SETTLE_MS 5000
#define SETTLE_STEP_US 5000

struct answer {
    struct dayfly_info info;
    json_t *labels;
};

/* clang-format off */
#define TEXT(key, member) {key, FIELD_STRING, offsetof(struct answer, info.member), true, 1, 256}
#define NUMBER(member) {#member, FIELD_NUMBER, offsetof(struct answer, info.member), .max = INT64_MAX}
/* clang-format on */

static const struct field answer_fields[] = {
    TEXT("id", id),
    TEXT("template", template_name),
    {"state", FIELD_STRING, offsetof(struct answer, info.state), .max = 256},
    {"labels", FIELD_OBJECT, offsetof(struct answer, labels)},
    NUMBER(created),
    NUMBER(ttl_left_ms),
    NUMBER(cpus),
    NUMBER(memory_mib),
    NUMBER(disk_mib),
    NUMBER(cpu_used_ms),
    NUMBER(memory_used_bytes),
    NUMBER(memory_shared_bytes),
    NUMBER(disk_used_bytes),
    NUMBER(keeper_pid),
    NUMBER(vmm_pid),
    NUMBER(memory_peak_bytes),
    NUMBER(sent_bytes),
    NUMBER(received_bytes),
    NUMBER(cold_boots),
    {"ended_at", FIELD_NUMBER, offsetof(struct answer, info.ended), .max = INT64_MAX},
    {"cause", FIELD_STRING, offsetof(struct answer, info.cause), .max = KIB},
    {"console", FIELD_STRING, offsetof(struct answer, info.console), .max = ENDED_CONSOLE_MAX},
    {0},
};

bool sandbox_can_report(json_t *record)
{
    struct answer answer;

    return json_read_known(record, answer_fields, &answer, &(struct error){0}) == 0;
}

int sandbox_report(json_t *message, dayfly_info_fn *report, void *context, struct error *err)
{
    struct answer answer = {
        .info = {.state = "", .ttl_left_ms = DAYFLY_TTL_NONE, .cause = "", .console = ""}};

    TRY(json_read_known(message, answer_fields, &answer, err));

    AUTO_JSON *pairs = json_array();
    AUTO_FREE const char **labels = calloc(json_object_size(answer.labels) + 1, sizeof *labels);
    const char *key;
    json_t *value;

    json_object_foreach (answer.labels, key, value) {
        json_t *pair = json_sprintf("%s=%s", key, json_string_value(value));

        if (json_array_append_new(pairs, pair) < 0 || !labels)
            return error_set(err, ENOMEM, "out of memory");
        labels[json_array_size(pairs) - 1] = json_string_value(pair);
    }
    answer.info.labels = labels;
    return api_check_callback(report(context, &answer.info), err);
}

static int inspect(dayfly_sandbox *sandbox, uint64_t patience_ms, dayfly_info_fn *report,
                   void *context, struct error *err)
{
    AUTO_JSON *message = sandbox->dormant
                             ? dormant_describe(sandbox->id.text, err)
                             : sandbox_ask(sandbox, json_pack("{ss}", "op", "inspect"), NULL, NULL,
                                           deadline_in_ms(patience_ms), err);

    return message ? sandbox_report(message, report, context, err) : -1;
}

int dayfly_inspect(dayfly_sandbox *sandbox, dayfly_info_fn *report, void *context)
{
    return inspect(sandbox, KEEPER_PATIENCE_MS, report, context, last_error());
}

/* A sandbox that cannot be inspected must not hide all the others. */
static int report_bare(const char *id, const char *state, dayfly_info_fn *report, void *context,
                       struct error *err)
{
    struct dayfly_info info = {
        id,          "",           state, (const char *[]){NULL}, .ttl_left_ms = DAYFLY_TTL_NONE,
        .cause = "", .console = ""};

    return api_check_callback(report(context, &info), err);
}

/* A sandbox that is starting or ending may refuse us at any step. */
static bool is_absent(const struct error *err)
{
    return err->code == ENOENT || err->code == ESRCH || err->code == ECONNREFUSED ||
           err->code == EPIPE || err->code == ECONNRESET;
}

/* Such a sandbox is given a moment to appear, or to be gone with all that it had. Returns 1 if it
 * was reported, and so does the next. */
static int list_live(int run, const char *id, dayfly_info_fn *report, void *context,
                     struct error *err)
{
    for (int64_t deadline = deadline_in_ms(SETTLE_MS); faccessat(run, id, F_OK, 0) == 0;) {
        AUTO_SANDBOX *sandbox = sandbox_open(run, id, err);

        if (sandbox && inspect(sandbox, SETTLE_MS, report, context, err) == 0)
            return 1;
        if (err->code == ETIMEDOUT)
            return report_bare(id, "unresponsive", report, context, err) < 0 ? -1 : 1;
        if (!is_absent(err))
            return -1;
        if (clock_now() > deadline)
            break;
        usleep(SETTLE_STEP_US);
        sandbox_sweep(run);
    }
    return 0;
}

/* One that has just been created or woken is live. */
static int list_stored(int run, const char *id, dayfly_info_fn *report, void *context,
                       struct error *err)
{
    dayfly_sandbox sandbox = {.dormant = true};
    int count = list_live(run, id, report, context, err);

    if (count != 0)
        return count;
    text_copy(sandbox.id.text, sizeof sandbox.id.text, id);
    if (inspect(&sandbox, 0, report, context, err) == 0)
        return 1;
    if (err->code == EBADMSG)
        return report_bare(id, "damaged", report, context, err) < 0 ? -1 : 1;
    return is_absent(err) ? list_live(run, id, report, context, err) : -1;
}

int dayfly_list(dayfly_info_fn *report, void *context)
{
    static const enum home_folder stores[] = {HOME_RUN, HOME_PERSISTENT, HOME_HIBERNATED};
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    AUTO_JSON *reported = json_object();

    TRY(run);
    sandbox_sweep(run);
    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        AUTO_CLOSE int store = home_find(stores[i]);
        AUTO(folder_close) DIR *listing = store < 0 ? NULL : folder_list(store, ".");

        if (!listing && errno != ENOENT)
            return error_errno(err, "cannot list the sandboxes");
        for (const char *id; listing && (id = folder_next(listing));) {
            if (!sandbox_id_is_valid(id) || json_object_get(reported, id))
                continue;

            int count = list_stored(run, id, report, context, err);
            if (count < 0)
                return error_wrap(err, "cannot inspect sandbox %.13s", id);
            if (count > 0)
                json_object_set_new(reported, id, json_true());
        }
    }
    return 0;
}

struct reporter {
    dayfly_info_fn *report;
    void *context;
};

static int report_ended(void *context, json_t *record, struct error *err)
{
    const struct reporter *reporter = context;

    return sandbox_report(record, reporter->report, reporter->context, err);
}

int dayfly_list_ended(dayfly_info_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);

    TRY(run);
    sandbox_sweep(run);
    return ended_visit(0, "", report_ended, &(struct reporter){report, context}, err);
}

int dayfly_inspect_ended(const char *id, dayfly_info_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);

    TRY(run);
    sandbox_sweep(run);

    AUTO_JSON *record = ended_find(id ?: "", err);
    return record ? sandbox_report(record, report, context, err) : -1;
}

int dayfly_read_log(dayfly_sandbox *sandbox, dayfly_data_fn *take, void *context)
{
    static const char *const parts[] = {ENTRY_OLD_LOG, ENTRY_LOG};
    struct error *err = last_error();
    AUTO_CLOSE int stored = sandbox->dormant ? dormant_find(sandbox->id.text) : -1;

    if (sandbox->dormant && stored < 0)
        return error_set(err, ENOENT, "the sandbox has been woken or killed");
    if (!sandbox->dormant && message_peek_ending(sandbox->keeper, 0, err) >= 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        AUTO(blob_free) struct blob part = {0};

        if (file_read(sandbox->dormant ? stored : sandbox->folder, parts[i], LOG_SIZE_MAX, &part,
                      err) < 0 &&
            err->code != ENOENT)
            return -1;
        if (part.size > 0)
            TRY(api_check_callback(take(context, part.data, part.size), err));
    }
    return 0;
}
