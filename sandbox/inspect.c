#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "sandbox/home.h"
#include "sandbox/sandbox.h"

#define LOG_SIZE_MAX (4 * MIB)
#define SETTLE_MS 5000
#define SETTLE_STEP_US 5000

struct answer {
    struct dayfly_info info;
    json_t *labels;
};

#define TEXT(key, member)                                                     \
    {                                                                         \
        key, FIELD_STRING, offsetof(struct answer, info.member), true, 1, 256 \
    }
#define NUMBER(member)                                                                \
    {                                                                                 \
#member, FIELD_NUMBER, offsetof(struct answer, info.member), .max = INT64_MAX \
    }

static const struct field answer_fields[] = {
    TEXT("id", id),
    TEXT("template", template_name),
    TEXT("state", state),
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
    {0},
};

static int inspect(dayfly_sandbox *sandbox, uint64_t patience_ms, dayfly_info_fn *report,
                   void *context, struct error *err)
{
    AUTO_JSON *message = sandbox_ask(sandbox, json_pack("{ss}", "op", "inspect"), NULL, NULL,
                                     deadline_in_ms(patience_ms), err);
    struct answer answer = {.info.ttl_left_ms = DAYFLY_TTL_NONE};

    if (!message)
        return -1;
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

int dayfly_inspect(dayfly_sandbox *sandbox, dayfly_info_fn *report, void *context)
{
    return inspect(sandbox, KEEPER_PATIENCE_MS, report, context, api_error());
}

/* One keeper that is stopped, or busy saving a bake, must not hide all the other sandboxes. */
static int report_silent(const char *id, dayfly_info_fn *report, void *context, struct error *err)
{
    struct dayfly_info info = {id, "", "unresponsive", (const char *[]){NULL},
                               .ttl_left_ms = DAYFLY_TTL_NONE};

    return api_check_callback(report(context, &info), err);
}

/* A sandbox that is starting or ending may refuse us at any step. */
static bool is_absent(const struct error *err)
{
    return err->code == ENOENT || err->code == ESRCH || err->code == ECONNREFUSED ||
           err->code == EPIPE || err->code == ECONNRESET;
}

/* Such a sandbox is given a moment to appear, or to be gone with all that it had. */
static int list_one(int run, const char *id, dayfly_info_fn *report, void *context,
                    struct error *err)
{
    for (int64_t deadline = deadline_in_ms(SETTLE_MS); faccessat(run, id, F_OK, 0) == 0;) {
        AUTO_SANDBOX *sandbox = sandbox_open(run, id, err);

        if (sandbox && inspect(sandbox, SETTLE_MS, report, context, err) == 0)
            break;
        if (err->code == ETIMEDOUT)
            return report_silent(id, report, context, err);
        if (!is_absent(err))
            return -1;
        if (clock_now() > deadline)
            break;
        usleep(SETTLE_STEP_US);
        registry_sweep(run);
    }
    return 0;
}

int dayfly_list(dayfly_info_fn *report, void *context)
{
    struct error *err = api_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);

    TRY(run);
    registry_sweep(run);

    AUTO(folder_close) DIR *listing = folder_list(run, ".");
    if (!listing)
        return error_errno(err, "cannot list the sandboxes");
    for (const char *id; (id = folder_next(listing));) {
        if (sandbox_id_is_valid(id) && list_one(run, id, report, context, err) < 0)
            return error_wrap(err, "cannot inspect sandbox %s", id);
    }
    return 0;
}

int dayfly_read_log(dayfly_sandbox *sandbox, dayfly_data_fn *take, void *context)
{
    static const char *const parts[] = {ENTRY_OLD_LOG, ENTRY_LOG};
    struct error *err = api_error();

    if (message_peek_ending(sandbox->keeper, 0, err) >= 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
        AUTO(blob_free) struct blob part = {0};

        if (file_read(sandbox->folder, parts[i], LOG_SIZE_MAX, &part, err) < 0 &&
            err->code != ENOENT)
            return -1;
        if (part.size > 0)
            TRY(api_check_callback(take(context, part.data, part.size), err));
    }
    return 0;
}
