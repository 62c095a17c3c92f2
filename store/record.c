#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "store/checkpoints.h"
#include "store/dormant.h"
#include "store/ended.h"

/* clang-format off */
#define IN_RECORD(member) offsetof(struct record, member)
#define NUMBER(key, member) {key, FIELD_NUMBER, IN_RECORD(member), .max = INT64_MAX}
/* clang-format on */

const struct field record_fields[] = {
    NUMBER("version", version),
    {"id", FIELD_STRING, IN_RECORD(id), true, 1, 256},
    {"state", FIELD_STRING, IN_RECORD(state), .max = 256},
    {"template", FIELD_TEXT, IN_RECORD(spec.template_name), true, 1, HOME_NAME_MAX},
    {"labels", FIELD_OBJECT, IN_RECORD(spec.labels)},
    {"", FIELD_TABLE, IN_RECORD(spec.lineage), .fields = lineage_fields},
    {"", FIELD_TABLE, IN_RECORD(spec.lifecycle), .fields = lifecycle_fields},
    NUMBER("cpus", spec.cpus),
    NUMBER("memory_mib", spec.memory_mib),
    NUMBER("disk_mib", spec.disk_mib),
    NUMBER("created", created),
    NUMBER("ended_at", ended_at),
    {"cause", FIELD_STRING, IN_RECORD(cause), .max = KIB},
    NUMBER("ttl_left_ms", ttl_left_ms),
    NUMBER("cold_boots", cold_boots),
    NUMBER("disk_used_bytes", disk_used_bytes),
    NUMBER("cpu_used_ms", totals.cpu_used_ms),
    NUMBER("memory_peak_bytes", totals.memory_peak_bytes),
    NUMBER("sent_bytes", totals.sent_bytes),
    NUMBER("received_bytes", totals.received_bytes),
    NUMBER("quota_from", quota_from),
    NUMBER("quota_inherited", quota_inherited),
    {"serial", FIELD_NUMBER, IN_RECORD(serial), false, 1, INT64_MAX},
    {"console", FIELD_STRING, IN_RECORD(console), .max = RECORD_CONSOLE_MAX},
    {0},
};

const struct field record_live_fields[] = {
    {"", FIELD_TABLE, .fields = record_fields},
    NUMBER("memory_used_bytes", memory_used_bytes),
    NUMBER("memory_shared_bytes", memory_shared_bytes),
    NUMBER("keeper_pid", keeper_pid),
    NUMBER("vmm_pid", vmm_pid),
    NUMBER("expires_ms", expires_ms),
    {0},
};

void record_free(struct record *record)
{
    json_decref(record->document);
    *record = (struct record)RECORD_INIT;
}

int record_take_answer(struct record *record, json_t *answer, struct error *err)
{
    record_free(record);
    record->document = answer;
    return answer ? json_read_known(answer, record_live_fields, record, err) : -1;
}

bool record_parse(struct record *record, const void *text, size_t size)
{
    struct error ignored;
    json_t *document = size > RECORD_SIZE_MAX ? NULL : json_parse(text, size, &ignored);

    if (record_take_answer(record, document, &ignored) == 0 &&
        json_get_integer(document, "version") == RECORD_VERSION && sandbox_id_is_valid(record->id))
        return true;
    record_free(record);
    return false;
}

bool record_read(struct record *record, int folder)
{
    AUTO(blob_free) struct blob text = {0};

    record_free(record);
    return file_read(folder, ENTRY_RECORD, RECORD_SIZE_MAX, &text, &(struct error){0}) == 0 &&
           record_parse(record, text.data, text.size);
}

int record_write(int folder, const struct record *record, struct error *err)
{
    AUTO_JSON *document = json_write_fields(record_fields, record);
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);

    if (!text)
        return error_set(err, ENOMEM, "out of memory");
    return file_replace(folder, ENTRY_RECORD, text, strlen(text), err);
}

void record_set_cause(struct record *record, const char *cause)
{
    record->cause = cause;
    record->ended_at = clock_date();
}

static void copy_entry(int from, int to, const char *name)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;
    AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_CLOEXEC);
    struct error ignored;

    if (source >= 0 && draft_open(&draft, to, name, &ignored) == 0 &&
        file_copy(source, draft.fd, &ignored) == 0 && fsync(draft.fd) == 0)
        draft_publish(&draft, &ignored);
}

void record_copy_logs(int from, int to)
{
    static const char *const names[] = {ENTRY_OLD_LOG, ENTRY_LOG, ENTRY_OLD_EGRESS_LOG,
                                        ENTRY_EGRESS_LOG};

    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        copy_entry(from, to, names[i]);
}

void record_file(const struct record *record, int folder)
{
    enum dormancy dormancy = dormant_check(record->id);

    unlinkat(folder, ENTRY_RECORD, 0);
    if (dormancy == NOT_DORMANT) {
        checkpoints_discard(record->id);
        ended_add(*record, ended_read_console(folder).text);
    }
    if (dormancy == DORMANT_STOPPED) {
        AUTO_CLOSE int persistent = home_find_entry(HOME_PERSISTENT, record->id);

        record_write(persistent, record, &(struct error){0});
        record_copy_logs(folder, persistent);
    }
}
