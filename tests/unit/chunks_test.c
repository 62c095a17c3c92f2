#include "snapshot/chunks.h"

#include "tests/unit/test.h"

#define PAGES_MAX 6000
#define SEEDS 60

/* Each page of a file is zeros, or is made from its number here. */
struct model {
    uint64_t size;
    uint32_t pages[PAGES_MAX];
};

static uint8_t pages[CHUNK_SIZE_MAX];

static uint64_t page_count(const struct model *model)
{
    return howmany(model->size, PAGE_BYTES);
}

/* Stretches of every length and density, with a last page that may be short. */
static void invent(struct model *model, uint64_t *seed)
{
    static const unsigned percents[] = {0, 0, 1, 30, 50, 99, 100, 100};

    *model = (struct model){(1 + random_below(seed, PAGES_MAX)) * PAGE_BYTES};
    model->size -= random_below(seed, 2) * random_below(seed, PAGE_BYTES);
    for (uint64_t page = 0; page < page_count(model);) {
        uint64_t end = page + 1 + random_below(seed, 4 << random_below(seed, 10));
        unsigned percent = percents[random_below(seed, ARRAY_LEN(percents))];

        for (; page < MIN(end, page_count(model)); page++)
            model->pages[page] = random_below(seed, 100) < percent ? (uint32_t)page + 1 : 0;
    }
}

static size_t make_page(const struct model *model, uint64_t page, uint8_t bytes[PAGE_BYTES])
{
    size_t size = MIN(PAGE_BYTES, model->size - page * PAGE_BYTES);

    memset(bytes, 0, PAGE_BYTES);
    if (model->pages[page]) {
        memcpy(bytes, &model->pages[page], MIN(size, sizeof *model->pages));
        bytes[size - 1] |= 0x80;
    }
    return size;
}

/* Every third page of zeros is written out, and the others are holes. */
static int file_of(const struct model *model)
{
    int fd = file_holding("", 0);
    uint8_t bytes[PAGE_BYTES];

    MUST(ftruncate(fd, (off_t)model->size) == 0);
    for (uint64_t page = 0; page < page_count(model); page++) {
        if (model->pages[page] || page % 3 == 0)
            patch(fd, page * PAGE_BYTES, bytes, make_page(model, page, bytes));
    }
    return fd;
}

static void plan(struct chunk_index *index, const struct model *model)
{
    AUTO_CLOSE int fd = file_of(model);

    assert_ok(chunks_plan(index, fd, &err));
}

static uint64_t start_of(const struct chunk_index *index, size_t number)
{
    const struct chunk *chunk = &index->chunks[number];

    return index->data.runs[chunk->run].first + chunk->skip;
}

TEST_ROWS(the_chunks_hold_each_page_that_is_not_zeros_once_and_in_order, SEEDS)
{
    AUTO(chunks_free) struct chunk_index index = {0};
    uint64_t seed = (uint64_t)row + 1, page = 0;
    uint8_t expected[PAGE_BYTES];
    struct model model;

    invent(&model, &seed);

    int fd = file_of(&model);
    assert_ok(chunks_plan(&index, fd, &err));
    for (const struct chunk *chunk = index.chunks; chunk < index.chunks + index.count; chunk++) {
        MUST(chunk->pages >= 1 && chunk->pages <= CHUNK_PAGES_MAX);
        memset(pages, 1, sizeof pages);
        MUST(chunk_read(&index, chunk, fd, pages) == 0);
        for (size_t i = 0; i < chunk->pages; i++, page++) {
            while (page < page_count(&model) && !model.pages[page])
                page++;
            MUST(page < page_count(&model));
            make_page(&model, page, expected);
            MUST(memcmp(pages + i * PAGE_BYTES, expected, PAGE_BYTES) == 0);
        }
    }
    for (; page < page_count(&model); page++)
        MUST(!model.pages[page]);
}

TEST_ROWS(an_index_and_its_chunks_in_any_order_make_the_file_again, SEEDS)
{
    AUTO(chunks_free) struct chunk_index sent = {0}, received = {0};
    AUTO(blob_free) struct blob encoded = {0};
    uint64_t seed = (uint64_t)row + 1;
    uint8_t expected[PAGE_BYTES];
    struct model model;

    invent(&model, &seed);

    int fd = file_of(&model), copy = file_holding("", 0);
    assert_ok(chunks_plan(&sent, fd, &err));
    for (size_t i = 0; i < sent.count; i++)
        random_fill(i, &sent.chunks[i].digest, sizeof(struct sha256));
    assert_ok(chunks_encode(&sent, &encoded, &err));
    ck_assert_uint_le(encoded.size, chunks_encoded_max(layer_index_data_pages(&sent.data)));
    assert_ok(chunks_decode(&received, encoded.data, encoded.size, &err));
    ck_assert_uint_eq(received.count, sent.count);

    MUST(ftruncate(copy, (off_t)received.data.size) == 0);
    for (size_t i = sent.count; i-- > 0;) {
        ck_assert_mem_eq(&received.chunks[i].digest, &sent.chunks[i].digest, sizeof(struct sha256));
        MUST(chunk_read(&sent, &sent.chunks[i], fd, pages) == 0);
        MUST(chunk_write(&received, &received.chunks[i], copy, pages) == 0);
    }
    ck_assert_uint_eq(length_of(copy), model.size);
    for (uint64_t page = 0; page < page_count(&model); page++) {
        size_t size = make_page(&model, page, expected);

        MUST(pread(copy, pages, size, (off_t)(page * PAGE_BYTES)) == (ssize_t)size);
        MUST(memcmp(pages, expected, size) == 0);
    }
}

static size_t count_lacking(const struct chunk_index *index, const struct chunk_index *other)
{
    size_t lacking = index->count;

    for (size_t i = 0; i < index->count; i++) {
        for (size_t j = 0; j < other->count; j++)
            lacking -= start_of(index, i) == start_of(other, j) &&
                       index->chunks[i].pages == other->chunks[j].pages;
    }
    return lacking;
}

TEST_ROWS(one_more_page_spoils_no_chunk_but_the_one_that_it_falls_into, SEEDS)
{
    AUTO(chunks_free) struct chunk_index before = {0}, after = {0};
    uint64_t seed = (uint64_t)row + 1;
    struct model model;

    invent(&model, &seed);

    uint64_t page = random_below(&seed, page_count(&model));
    model.pages[page] = 0;
    plan(&before, &model);
    model.pages[page] = 1;
    plan(&after, &model);
    ck_assert_uint_le(count_lacking(&before, &after), 1);
    ck_assert_uint_ge(count_lacking(&after, &before), 1);
}

TEST(scattered_pages_share_a_chunk_until_there_are_too_many)
{
    AUTO(chunks_free) struct chunk_index full = {0}, split = {0};
    struct model model = {4096 * PAGE_BYTES};

    for (size_t i = 0; i < CHUNK_PAGES_MAX; i++)
        model.pages[8 * i] = 1;
    plan(&full, &model);
    ck_assert_uint_eq(full.count, 1);

    model.pages[1] = 1;
    plan(&split, &model);
    ck_assert_uint_eq(split.count, 2);
    ck_assert_uint_eq(start_of(&split, 1), 2048);
}

struct __attribute__((packed)) encoded {
    char magic[8];
    uint32_t version, run_count;
    uint64_t size, chunk_count;
    struct layer_run runs[2];
    struct {
        struct sha256 digest;
        uint32_t pages;
    } chunks[2];
};

#define AT(member) offsetof(struct encoded, member)

static const struct {
    size_t offset;
    uint32_t value;
    const char *words;
} flaws[] = {
    {AT(magic), 0, "not an index"},
    {AT(version), 0, "not an index"},
    {AT(version), 2, "version 2, newer"},
    {AT(run_count), 3, "its length"},
    {AT(chunk_count) + 4, 1 << 30, "2097152 chunks"}, /* the same length, modulo 2^64 */
    {AT(size) + 4, 1 << 20, "8 TiB"},
    {AT(run_count), UINT32_MAX, "at most 4194304 runs"},
    {AT(size), 1000 * PAGE_BYTES, "do not fit"},
    {AT(runs[1].first), 599, "do not fit"},
    {AT(runs[1].kind), RUN_ZERO, "do not fit"},
    {AT(chunks[1].pages), 88, "do not fit"},
    {AT(chunks[1].pages), 90, "do not fit"},
};

static const struct encoded sound = {
    "DAYFLYCX",
    1,
    2,
    1000 * PAGE_BYTES + 1,
    2,
    {{0, 600, RUN_DATA}, {1000, 1, RUN_DATA}},
    {{.pages = 512}, {.pages = 89}},
};

TEST_EACH(an_index_with_a_flaw_is_refused, flaws)
{
    AUTO(chunks_free) struct chunk_index control = {0}, index = {0};
    struct encoded flawed = sound;

    assert_ok(chunks_decode(&control, &sound, sizeof sound, &err));
    memcpy((char *)&flawed + flaws[row].offset, &flaws[row].value, sizeof flaws[row].value);
    assert_fails(chunks_decode(&index, &flawed, sizeof flawed, &err), EBADMSG, flaws[row].words);
}

TEST(a_chunk_that_would_overflow_its_buffer_is_refused)
{
    AUTO(chunks_free) struct chunk_index index = {0};
    struct encoded flawed = sound;

    flawed.chunks[0].pages++;
    flawed.chunks[1].pages--;
    assert_fails(chunks_decode(&index, &flawed, sizeof flawed, &err), EBADMSG, "do not fit");
}
