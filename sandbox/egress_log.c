/* Reads the egress log. The gateway wrote it, and may have fallen to its guest. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define LINE_SIZE_MAX (2 * KIB)
#define FOLLOW_INTERVAL_MS 100

struct reader {
    dayfly_event_fn *report;
    void *context;
    char line[LINE_SIZE_MAX];
    size_t length;
};

struct line {
    struct dayfly_event event;
    const char *verdict;
};

/* clang-format off */
#define TEXT(key, member) {key, FIELD_STRING, offsetof(struct line, member), .max = LINE_SIZE_MAX}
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

/* A line that is no event is skipped: the oldest may have lost its start. */
static int report_line(struct reader *reader, struct error *err)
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

static int read_on(struct reader *reader, int fd, struct error *err)
{
    char data[4 * KIB];

    for (ssize_t size; fd >= 0 && (size = io_read(fd, data, sizeof data)) > 0;) {
        for (ssize_t i = 0; i < size; i++) {
            if (data[i] == '\n') {
                TRY(report_line(reader, err));
                reader->length = 0;
            } else if (reader->length < sizeof reader->line) {
                reader->line[reader->length++] = data[i];
            }
        }
    }
    return 0;
}

static bool is_same_file(int one, int other)
{
    struct stat first, second;

    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_ino == second.st_ino;
}

/* Goes on in `*current`, and then in whichever of the two files are newer. */
static int catch_up(dayfly_sandbox *sandbox, struct reader *reader, int *current, struct error *err)
{
    AUTO_CLOSE int latest = openat(sandbox->folder, ENTRY_EGRESS_LOG, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int old = openat(sandbox->folder, ENTRY_OLD_EGRESS_LOG, O_RDONLY | O_CLOEXEC);

    TRY(read_on(reader, *current, err));
    if (latest < 0 || is_same_file(latest, *current))
        return 0;
    if (!is_same_file(old, *current) && !is_same_file(old, latest))
        TRY(read_on(reader, old, err));
    fd_close(current);
    *current = fd_take(&latest);
    return read_on(reader, *current, err);
}

int dayfly_egress_log(dayfly_sandbox *sandbox, uint64_t flags, dayfly_event_fn *report,
                      void *context)
{
    struct error *err = api_error();
    struct reader reader = {report, context};
    AUTO_CLOSE int current = -1;

    TRY(api_check_flags(flags, DAYFLY_LOG_FOLLOW, err));

    /* The keeper first writes out what the gateway has said so far. */
    AUTO_JSON *answer = sandbox_ask(sandbox, json_pack("{ss}", "op", "flush_egress"), NULL, NULL,
                                    deadline_in_ms(KEEPER_PATIENCE_MS), err);
    if (!answer)
        return -1;
    for (bool last = !(flags & DAYFLY_LOG_FOLLOW);;
         last = io_wait(sandbox->keeper, POLLIN, deadline_in_ms(FOLLOW_INTERVAL_MS)) > 0) {
        TRY(catch_up(sandbox, &reader, &current, err));
        if (last)
            return 0;
    }
}
