#include "sandbox/events.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define FOLLOW_INTERVAL_MS 100

struct line {
    struct dayfly_event event;
    const char *verdict;
};

/* clang-format off */
#define TEXT(key, member) {key, FIELD_STRING, offsetof(struct line, member), .max = EVENT_LINE_MAX}
#define NUMBER(member) {#member, FIELD_NUMBER, offsetof(struct line, event.member), .max = INT64_MAX}
/* clang-format on */

static const struct field line_fields[] = {
    NUMBER(time_ms),
    TEXT("event", event.kind),
    TEXT("verdict", verdict),
    TEXT("protocol", event.protocol),
    TEXT("name", event.name),
    TEXT("address", event.address),
    NUMBER(port),
    NUMBER(sent),
    NUMBER(received),
    TEXT("reason", event.reason),
    {0},
};

/* Skips a line that is not a valid event, because the oldest line may have lost its start. */
static int report_line(struct event_reader *reader, struct error *err)
{
    AUTO_JSON *object = json_parse(reader->line, reader->length, err);
    struct line line = {{.kind = "", .protocol = "", .name = "", .address = "", .reason = ""}, ""};
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (json_is_string(value))
            text_make_printable((char *)json_string_value(value), json_string_length(value));
    }
    if (!object || json_read_known(object, line_fields, &line, err) < 0 || !line.event.kind[0])
        return 0;
    line.event.denied = strcmp(line.verdict, "denied") == 0;
    return api_check_callback(reader->report(reader->context, &line.event), err);
}

int events_take(struct event_reader *reader, const char *data, size_t size, struct error *err)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n') {
            TRY(report_line(reader, err));
            reader->length = 0;
        } else if (reader->length < sizeof reader->line) {
            reader->line[reader->length++] = data[i];
        }
    }
    return 0;
}

static int read_on(struct event_reader *reader, int fd, struct error *err)
{
    char data[4 * KIB];

    for (ssize_t size; fd >= 0 && (size = io_read(fd, data, sizeof data)) > 0;)
        TRY(events_take(reader, data, (size_t)size, err));
    return 0;
}

/* Reads the rest of `*current`, and then whichever of the log's two files are newer than it. */
static int catch_up(dayfly_sandbox *sandbox, struct event_reader *reader, int *current,
                    struct error *err)
{
    AUTO_CLOSE int latest = openat(sandbox->folder, ENTRY_EGRESS_LOG, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int old = openat(sandbox->folder, ENTRY_OLD_EGRESS_LOG, O_RDONLY | O_CLOEXEC);

    TRY(read_on(reader, *current, err));
    if (latest < 0 || file_is_same(latest, *current))
        return 0;
    if (!file_is_same(old, *current) && !file_is_same(old, latest))
        TRY(read_on(reader, old, err));
    fd_close(current);
    *current = fd_take(&latest);
    return read_on(reader, *current, err);
}

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context)
{
    struct error *err = last_error();
    struct event_reader reader = {report, context};
    AUTO_CLOSE int current = -1;

    TRY(api_check_flags(flags, DAYFLY_LOG_FOLLOW, err));

    /* Have the keeper write out the events that the gateway has sent so far. */
    TRY(sandbox_tell(sandbox, (struct keeper_call){"flush_egress"}, err));
    for (bool last = !(flags & DAYFLY_LOG_FOLLOW);;
         last = io_wait(sandbox->keeper, POLLIN, deadline_in_ms(FOLLOW_INTERVAL_MS)) > 0) {
        TRY(catch_up(sandbox, &reader, &current, err));
        if (last)
            return 0;
    }
}
