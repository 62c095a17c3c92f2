#include "sandbox/events.h"

#include <string.h>

#include "base/text.h"
#include "sandbox/log_tail.h"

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
    TEXT("secret", event.secret),
    TEXT("method", event.method),
    TEXT("path", event.path),
    {0},
};

/* Skips a line that is not a valid event, because the oldest line may have lost its start. */
static int report_line(struct event_reader *reader, struct error *err)
{
    AUTO_JSON *object = json_parse(reader->line, reader->length, err);
    struct line line = {{.kind = "",
                         .protocol = "",
                         .name = "",
                         .address = "",
                         .reason = "",
                         .secret = "",
                         .method = "",
                         .path = ""},
                        ""};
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

int events_take(void *context, const char *data, size_t size, struct error *err)
{
    struct event_reader *reader = context;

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

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context)
{
    struct error *err = last_error();
    struct event_reader reader = {report, context};
    struct log_tail tail = {ENTRY_EGRESS_LOG, ENTRY_OLD_EGRESS_LOG, flags != 0, events_take,
                            &reader};

    TRY(api_check_flags(flags, DAYFLY_LOG_FOLLOW, err));

    /* Have the keeper write out the events that the gateway has sent so far. */
    TRY(sandbox_tell(sandbox, (struct keeper_call){"flush_egress"}, err));
    return log_tail_read(sandbox, &tail, err);
}
