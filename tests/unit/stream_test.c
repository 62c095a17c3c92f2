/* A layer's stream comes from a VMM, which may have fallen. */
#include "snapshot/stream.h"

#include "base/io.h"
#include "tests/unit/test.h"

#define PAGES 4

static const struct sent {
    uint64_t count;
    struct layer_run runs[2];
    size_t data_size;
    bool stays_open;
    int code;
    const char *words;
} streams[] = {
    {2, {{0, 1, RUN_ZERO}, {3, 1, RUN_DATA}}, PAGE_BYTES},
    {2, {{0, 1, RUN_ZERO}, {3, 1, RUN_DATA}}, PAGE_BYTES - 1, false, EPROTO, "ends too soon"},
    {2, {{0, 1, RUN_ZERO}, {3, 1, RUN_DATA}}, PAGE_BYTES - 1, true, ETIMEDOUT, "has stalled"},
    {2, {{0, 1, RUN_ZERO}, {3, 1, RUN_DATA}}, PAGE_BYTES + 1, false, EPROTO, "does not end"},
    {2, {{0, 1, RUN_ZERO}, {3, 1, RUN_DATA}}, PAGE_BYTES, true, EPROTO, "does not end"},
    {2, {{0, 1, RUN_ZERO}, {3, 2, RUN_DATA}}, 2 * PAGE_BYTES, false, EPROTO, "bad runs"},
    {2, {{3, 1, RUN_ZERO}, {0, 1, RUN_DATA}}, PAGE_BYTES, false, EPROTO, "bad runs"},
    {PAGES + 1, {{0}}, 0, false, EPROTO, "too many runs"},
};

TEST_EACH(only_a_whole_and_sound_stream_makes_a_layer, streams)
{
    static const uint8_t data[2 * PAGE_BYTES];
    AUTO(layer_index_free) struct layer_index index = {0};
    const struct sent *sent = &streams[row];
    int layer = file_holding("", 0), ends[2];

    MUST(pipe(ends) == 0 && io_write(ends[1], sent, offsetof(struct sent, data_size)) == 0 &&
         io_write(ends[1], data, sent->data_size) == 0);
    if (!sent->stays_open)
        close(ends[1]);

    int result =
        stream_receive(ends[0], (struct layer_destination){layer}, PAGES * PAGE_BYTES, 20, &err);
    if (sent->code) {
        assert_fails(result, sent->code, sent->words);
    } else {
        assert_ok(result);
        assert_ok(layer_read_index(layer, &index, &err));
        ck_assert_mem_eq(index.runs, sent->runs, sizeof sent->runs);
    }
}
