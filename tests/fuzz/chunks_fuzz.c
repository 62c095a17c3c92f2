/* Fuzzes the parser of chunk indexes. In an accepted index, every chunk must fit inside its buffer
 * and its file. */
#include "snapshot/chunks.h"
#include "tests/fuzz/fuzz.h"

#define CHUNKS_WRITTEN_MAX 4

static uint8_t pages[CHUNK_SIZE_MAX];
static int file;

void fuzz_start(void)
{
    struct layer_run runs[] = {{1, 2, RUN_DATA}, {9, 3, RUN_DATA}};
    struct chunk chunks[] = {{.pages = 3}, {.pages = 2}};
    struct chunk_index index = {{12 * PAGE_BYTES - 1, runs, 2}, chunks, 2};
    AUTO(blob_free) struct blob encoded = {0};
    struct error err;

    file = file_holding("", 0);
    MUST(chunks_encode(&index, &encoded, &err) == 0);
    fuzz_seed(encoded.data, encoded.size);
}

void fuzz_one(struct input input)
{
    AUTO(chunks_free) struct chunk_index index = {0};
    AUTO(blob_free) struct blob encoded = {0};
    uint64_t total = 0;
    struct error err;

    if (chunks_decode(&index, input.data, input.size, &err) < 0)
        return;
    MUST(ftruncate(file, 0) == 0);
    for (size_t i = 0; i < index.count; i++) {
        total += index.chunks[i].pages;
        MUST(index.chunks[i].pages <= CHUNK_PAGES_MAX);
        MUST(i >= CHUNKS_WRITTEN_MAX || chunk_write(&index, &index.chunks[i], file, pages) == 0);
    }
    MUST(length_of(file) <= index.data.size);
    MUST(total == layer_index_data_pages(&index.data));
    MUST(input.size <= chunks_encoded_max(total));
    MUST(chunks_encode(&index, &encoded, &err) == 0);
    MUST(encoded.size == input.size && memcmp(encoded.data, input.data, input.size) == 0);
}
