#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "sandbox/sandbox.h"
#include "store/dormant.h"
#include "store/ended.h"
#include "store/home.h"

json_t *record_parse(const void *text, size_t size)
{
    AUTO_JSON *record = size > RECORD_SIZE_MAX ? NULL : json_parse(text, size, &(struct error){0});
    const char *id = json_string_value(json_object_get(record, "id"));

    if (json_integer_value(json_object_get(record, "version")) != RECORD_VERSION || !id ||
        !sandbox_id_is_valid(id) || !sandbox_can_report(record))
        return NULL;
    return json_incref(record);
}

json_t *record_read(int folder)
{
    AUTO(blob_free) struct blob text = {0};

    if (file_read(folder, ENTRY_RECORD, RECORD_SIZE_MAX, &text, &(struct error){0}) < 0)
        return NULL;
    return record_parse(text.data, text.size);
}

int record_write(int folder, json_t *record, struct error *err)
{
    AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);

    if (!text)
        return error_set(err, ENOMEM, "out of memory");
    return file_replace(folder, ENTRY_RECORD, text, strlen(text), err);
}

void record_set_cause(json_t *record, const char *cause)
{
    json_object_set_new(record, "cause", json_string(cause));
    json_object_set_new(record, "ended_at", json_integer(clock_ns(CLOCK_REALTIME) / NS_PER_SECOND));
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

void record_file(json_t *record, const char *id, int folder)
{
    enum dormancy dormancy = dormant_check(id);

    unlinkat(folder, ENTRY_RECORD, 0);
    if (dormancy == DORMANT_HIBERNATED)
        return;
    if (dormancy == NOT_DORMANT) {
        ended_take_console(record, folder);
        ended_add(record);
        return;
    }

    AUTO_CLOSE int persistent = home_find_entry(HOME_PERSISTENT, id);
    record_write(persistent, record, &(struct error){0});
    record_copy_logs(folder, persistent);
}
