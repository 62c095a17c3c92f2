/* The ring that keeps a started process's output. */
#include "guest/agent/output_log.h"

#include "guest/protocol.h"
#include "tests/unit/test.h"

#define TOTAL (3 * OUTPUT_KEPT + 17)

static uint8_t bytes[TOTAL], piece[FRAME_MAX];
static bool streams[TOTAL];

static void check_all_that_is_kept(const struct output_log *log, unsigned *seed)
{
    for (uint64_t offset = log->start; offset < log->end;) {
        bool is_stderr;
        size_t size = output_log_read(log, offset, &is_stderr, piece, 1 + rand_r(seed) % FRAME_MAX);

        MUST(size > 0 && offset + size <= log->end && memcmp(piece, bytes + offset, size) == 0);
        MUST(!memchr(streams + offset, !is_stderr, size));
        offset += size;
    }
}

TEST(the_latest_bytes_come_back_in_order_with_their_streams)
{
    AUTO(output_log_close) struct output_log log = {0};
    unsigned seed = 1;

    assert_ok(output_log_open(&log, &err));
    for (size_t at = 0, size; at < TOTAL; at += size) {
        bool is_stderr = rand_r(&seed) % 2;
        size_t wanted = 1 + (size_t)rand_r(&seed) % (rand_r(&seed) % 2 ? 9 : FRAME_MAX);

        size = MIN(wanted, TOTAL - at);
        for (size_t i = at; i < at + size; i++) {
            bytes[i] = (uint8_t)rand_r(&seed);
            streams[i] = is_stderr;
        }
        output_log_append(&log, is_stderr, bytes + at, size);
        MUST(log.end == at + size && log.end - log.start == MIN(log.end, OUTPUT_KEPT));
        check_all_that_is_kept(&log, &seed);
    }
}

TEST(a_closed_log_knows_its_end_and_has_nothing)
{
    struct output_log log;

    assert_ok(output_log_open(&log, &err));
    output_log_append(&log, false, bytes, 5);
    output_log_close(&log);
    MUST(log.start == 5 && log.end == 5);
    MUST(output_log_read(&log, 5, &(bool){false}, piece, sizeof piece) == 0);
}
