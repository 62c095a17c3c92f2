/* The log of a guest's console and of its VMM. */
#include <errno.h>

#include "base/file.h"
#include "base/text.h"
#include "sandbox/log_tail.h"
#include "store/dormant.h"

#define LOG_SIZE_MAX (4 * MIB)

int dayfly_read_log(dayfly_sandbox *sandbox, dayfly_data_fn *take, void *context)
{
    static const char *const parts[] = {ENTRY_OLD_LOG, ENTRY_LOG};
    struct error *err = last_error();
    AUTO_CLOSE int stored = sandbox->dormant ? dormant_find(sandbox->id.text) : -1;

    if (sandbox->dormant && stored < 0)
        return error_set(err, ENOENT, "the sandbox has been woken or killed");
    if (!sandbox->dormant && keeper_peek_ending(sandbox->keeper, 0, err) >= 0)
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

/* Splits a log into lines. One that is too long for the buffer becomes several. */
struct line_reader {
    dayfly_text_fn *report;
    void *context;
    size_t length;
    char line[4 * KIB];
};

static int report_line(struct line_reader *reader, struct error *err)
{
    size_t length = reader->length;

    reader->length = 0;
    text_make_printable(reader->line, length);
    reader->line[length] = '\0';
    return api_check_callback(reader->report(reader->context, reader->line), err);
}

static int take_lines(void *context, const char *data, size_t size, struct error *err)
{
    struct line_reader *reader = context;

    for (const char *at = data; at < data + size; at++) {
        if (*at != '\n' && *at != '\r')
            reader->line[reader->length++] = *at;
        if (*at == '\n' || reader->length == sizeof reader->line - 1)
            TRY(report_line(reader, err));
    }
    return 0;
}

static int take_stored(void *reader, const void *data, size_t size)
{
    return take_lines(reader, data, size, last_error());
}

int dayfly_follow_log(dayfly_sandbox *sandbox, dayfly_text_fn *report, void *context)
{
    struct line_reader reader = {report, context};
    struct log_tail tail = {ENTRY_LOG, ENTRY_OLD_LOG, true, take_lines, &reader};

    TRY(sandbox->dormant ? dayfly_read_log(sandbox, take_stored, &reader)
                         : log_tail_read(sandbox, &tail, last_error()));
    return reader.length > 0 ? report_line(&reader, last_error()) : 0;
}
