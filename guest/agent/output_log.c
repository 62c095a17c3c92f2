#include "guest/agent/output_log.h"

#include <string.h>

#include "guest/protocol.h"

int output_log_open(struct output_log *log, struct error *err)
{
    *log = (struct output_log){malloc(OUTPUT_KEPT)};
    if (!log->ring)
        return error_errno(err, "the guest cannot keep the output");
    return bitmap_open(&log->is_stderr, OUTPUT_KEPT, err);
}

void output_log_close(struct output_log *log)
{
    free(log->ring);
    log->ring = NULL;
    bitmap_close(&log->is_stderr);
    log->start = log->end;
}

void output_log_append(struct output_log *log, bool is_stderr, const uint8_t *data, size_t size)
{
    for (size_t count; size > 0; data += count, size -= count) {
        size_t place = log->end % OUTPUT_KEPT;

        count = MIN(size, OUTPUT_KEPT - place);
        memcpy(log->ring + place, data, count);
        (is_stderr ? bitmap_set : bitmap_clear)(&log->is_stderr, place, place + count);
        log->end += count;
    }
    log->start = log->end - MIN(log->end, OUTPUT_KEPT);
}

size_t output_log_read(const struct output_log *log, uint64_t offset, bool *is_stderr,
                       uint8_t *data, size_t size)
{
    size_t place = offset % OUTPUT_KEPT;
    size_t most = MIN(MIN(size, log->end - offset), OUTPUT_KEPT - place);

    if (most == 0)
        return 0;

    size_t count = bitmap_run_end(&log->is_stderr, place, place + most) - place;
    *is_stderr = bitmap_test(&log->is_stderr, place);
    memcpy(data, log->ring + place, count);
    return count;
}
