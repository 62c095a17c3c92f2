#include <errno.h>

#include "base/text.h"
#include "sandbox/sandbox.h"
#include "store/checkpoints.h"
#include "store/dormant.h"
#include "store/ended.h"

#define SETTLE_MS 5000
#define SETTLE_STEP_US 5000

struct reporter {
    dayfly_info_fn *report;
    void *context;
};

/* Hands a record to the caller's callback. `context` is a struct reporter. */
static int report_record(void *context, const struct record *record, struct error *err)
{
    const struct reporter *reporter = context;
    const struct sandbox_spec *spec = &record->spec;
    AUTO_JSON *pairs = json_array();
    const char *key;
    json_t *value;

    json_object_foreach (spec->labels, key, value)
        json_array_append_new(pairs, json_sprintf("%s=%s", key, json_string_value(value)));

    AUTO_FREE const char **labels = json_borrow_strings(pairs);
    struct dayfly_info info = {record->id,
                               spec->template_name,
                               record->state ?: "",
                               labels,
                               record->created,
                               record->ttl_left_ms,
                               spec->cpus,
                               spec->memory_mib,
                               spec->disk_mib,
                               record->totals.cpu_used_ms,
                               record->memory_used_bytes,
                               record->memory_shared_bytes,
                               record->disk_used_bytes,
                               record->keeper_pid,
                               record->vmm_pid,
                               record->totals.memory_peak_bytes,
                               record->totals.sent_bytes,
                               record->totals.received_bytes,
                               record->cold_boots,
                               record->ended_at,
                               record->cause ?: "",
                               record->console ?: "",
                               record->serial,
                               spec->lineage.parent.text,
                               spec->lineage.fork.text,
                               spec->lineage.snapshot,
                               spec->lineage.promoted,
                               spec->lifecycle.created_ms ?: record->created * 1000,
                               record->expires_ms,
                               on_ttl_names[spec->lifecycle.on_ttl]};
    if (!labels || json_array_size(pairs) != json_object_size(spec->labels))
        return error_set(err, ENOMEM, "out of memory");
    return api_check_callback(reporter->report(reporter->context, &info), err);
}

static int inspect(dayfly_sandbox *sandbox, uint64_t timeout_ms, struct reporter *reporter,
                   struct error *err)
{
    AUTO(record_free) struct record record = {0};
    struct keeper_call call = {"inspect", .timeout_ms = timeout_ms};

    TRY(sandbox->dormant ? dormant_describe(&record, sandbox->id.text, err)
                         : record_take_answer(&record, sandbox_ask(sandbox, call, err), err));
    return report_record(reporter, &record, err);
}

int dayfly_inspect(dayfly_sandbox *sandbox, dayfly_info_fn *report, void *context)
{
    return inspect(sandbox, KEEPER_TIMEOUT_MS, &(struct reporter){report, context}, last_error());
}

/* Lists a sandbox that cannot be inspected, so that it does not hide all the others. Returns 1. */
static int report_bare(const char *id, const char *state, struct reporter *reporter,
                       struct error *err)
{
    TRY(report_record(reporter, &(struct record){.id = id, state, .ttl_left_ms = RECORD_ABSENT},
                      err));
    return 1;
}

/* A sandbox that is starting or ending may refuse us at any step. */
static bool is_absent(const struct error *err)
{
    return err->code == ENOENT || err->code == ESRCH || err->code == ECONNREFUSED ||
           err->code == EPIPE || err->code == ECONNRESET;
}

/* Reports a live sandbox. If it is starting or ending, this waits briefly until it answers or has
 * been cleaned up. Returns 1 if the sandbox was reported, and 0 if not. */
static int list_live(int run, const char *id, struct reporter *reporter, struct error *err)
{
    for (int64_t deadline = deadline_in_ms(SETTLE_MS); folder_has(run, id);) {
        AUTO_SANDBOX *sandbox = sandbox_open(id, err);

        if (sandbox && inspect(sandbox, SETTLE_MS, reporter, err) == 0)
            return 1;
        if (err->code == ETIMEDOUT)
            return report_bare(id, "unresponsive", reporter, err);
        if (!is_absent(err))
            return -1;
        if (clock_now() > deadline)
            break;
        usleep(SETTLE_STEP_US);
        dayfly_sweep();
    }
    return 0;
}

/* Reports a sandbox, whether it is live or stored. It checks for a live one again at the end,
 * because the sandbox may just have been created or woken. Returns 1 if the sandbox was reported,
 * and 0 if not. */
static int list_stored(int run, const char *id, struct reporter *reporter, struct error *err)
{
    dayfly_sandbox sandbox = {.dormant = true};
    int count = list_live(run, id, reporter, err);

    if (count != 0)
        return count;
    text_copy(sandbox.id.text, sizeof sandbox.id.text, id);
    if (inspect(&sandbox, 0, reporter, err) == 0)
        return 1;
    if (err->code == EBADMSG)
        return report_bare(id, "damaged", reporter, err);
    return is_absent(err) ? list_live(run, id, reporter, err) : -1;
}

int dayfly_list(dayfly_info_fn *report, void *context)
{
    static const enum home_folder stores[] = {HOME_RUN, HOME_PERSISTENT, HOME_HIBERNATED};
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    AUTO_JSON *reported = json_object();

    TRY(run);
    dayfly_sweep();
    checkpoints_sweep();
    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        AUTO_CLOSE int store = home_find(stores[i]);
        AUTO(folder_close) DIR *listing = store < 0 ? NULL : folder_list(store, ".");

        if (!listing && errno != ENOENT)
            return error_errno(err, "cannot list the sandboxes");
        for (const char *id; listing && (id = folder_next(listing));) {
            if (!sandbox_id_is_valid(id) || json_object_get(reported, id))
                continue;

            int count = list_stored(run, id, &(struct reporter){report, context}, err);
            if (count < 0)
                return error_wrap(err, "cannot inspect sandbox %.13s", id);
            if (count > 0)
                json_object_set_new(reported, id, json_true());
        }
    }
    return 0;
}

int dayfly_list_ended_after(uint64_t serial, dayfly_info_fn *report, void *context)
{
    return ended_visit(serial, "", report_record, &(struct reporter){report, context},
                       last_error());
}

int dayfly_list_ended(dayfly_info_fn *report, void *context)
{
    AUTO_CLOSE int run = home_open(HOME_RUN, last_error());

    TRY(run);
    dayfly_sweep();
    return dayfly_list_ended_after(0, report, context);
}

int dayfly_inspect_ended(const char *id, dayfly_info_fn *report, void *context)
{
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);

    TRY(run);
    dayfly_sweep();

    AUTO(record_free) struct record record = {0};
    TRY(ended_find(&record, id ?: "", err));
    return report_record(&(struct reporter){report, context}, &record, err);
}
