#include "snapshot/working_set.h"

#include <errno.h>
#include <string.h>

static void put_runs(struct state_writer *writer, const char *tag, const struct layer_index *index)
{
    if (index->count > 0)
        state_put(writer, tag, index->runs, index->count * sizeof *index->runs);
}

void working_set_put(struct state_writer *writer, const struct working_set *set)
{
    if (set->rehearsing)
        state_put(writer, "RHRS", &(uint8_t){1}, 1);
    put_runs(writer, "TUCH", &set->touched);
    put_runs(writer, "WRIT", &set->written);
    put_runs(writer, "WARM", &set->warm);
}

static int get_runs(struct state_reader *reader, const char *tag, uint64_t pages_max,
                    struct layer_index *index, struct error *err)
{
    const void *runs;

    if (!state_next_is(reader, tag))
        return 0;
    TRY(state_get_array(reader, tag, sizeof *index->runs, WORKING_SET_PAGES_MAX, &runs,
                        &index->count, err));
    index->runs = (struct layer_run *)runs;
    if (!layer_index_is_sound(index) || layer_index_data_pages(index) > pages_max)
        return error_set(err, EBADMSG, "the state is corrupt: its %s record has bad runs", tag);
    return 0;
}

int working_set_get(struct state_reader *reader, uint64_t memory_size, struct working_set *set,
                    struct error *err)
{
    uint8_t rehearsing = 0;

    TRY(state_get_optional(reader, "RHRS", &rehearsing, sizeof rehearsing, err));
    *set = (struct working_set){rehearsing, {memory_size}, {memory_size}, {memory_size}};
    TRY(get_runs(reader, "TUCH", WORKING_SET_PAGES_MAX, &set->touched, err));
    TRY(get_runs(reader, "WRIT", WORKING_SET_PAGES_MAX, &set->written, err));
    return get_runs(reader, "WARM", WORKING_SET_WARM_PAGES_MAX, &set->warm, err);
}

int working_set_find(struct state_reader *reader, uint64_t memory_size, struct working_set *set,
                     struct error *err)
{
    TRY(state_skip_to(reader, "TUCH", err));
    return working_set_get(reader, memory_size, set, err);
}

static struct layer_index copy_runs(const struct layer_index *index)
{
    size_t bytes = index->count * sizeof *index->runs;
    struct layer_run *runs = bytes > 0 ? malloc(bytes) : NULL;

    if (!runs)
        return (struct layer_index){0};
    memcpy(runs, index->runs, bytes);
    return (struct layer_index){index->size, runs, index->count};
}

void working_set_keep(struct working_set *kept, const struct working_set *set)
{
    *kept = (struct working_set){.touched = copy_runs(&set->touched),
                                 .written = copy_runs(&set->written)};
}

void working_set_free(struct working_set *kept)
{
    layer_index_free(&kept->touched);
    layer_index_free(&kept->written);
    layer_index_free(&kept->warm);
}
