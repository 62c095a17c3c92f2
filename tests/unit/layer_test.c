#include "snapshot/layer.h"

#include "base/io.h"
#include "snapshot/image.h"
#include "tests/unit/test.h"

#define PAGES 10
#define SIZE (PAGES * PAGE_BYTES - 100)
#define VERSION_FROM_END 12

static struct layer_run sample[] = {{0, 2, RUN_DATA}, {2, 1, RUN_ZERO}, {9, 1, RUN_DATA}};
static struct layer_index found;

static int sample_file(void)
{
    return layer_holding(NULL, &(struct layer_index){SIZE, sample, ARRAY_LEN(sample)});
}

static int read_index(int fd)
{
    layer_index_free(&found);
    return layer_read_index(fd, &found, &err);
}

TEST(an_index_comes_back_as_it_was_built)
{
    AUTO(layer_index_free) struct layer_index built = {.size = GIB};

    for (uint64_t i = 0; i < 1000; i++)
        assert_ok(layer_index_append(&built, 3 * i, 2, i % 2 ? RUN_ZERO : RUN_DATA, &err));
    assert_ok(read_index(layer_holding(NULL, &built)));
    ck_assert(found.size == GIB && found.count == 1000);
    ck_assert(memcmp(found.runs, built.runs, 1000 * sizeof *found.runs) == 0);
}

TEST(a_shorter_index_replaces_a_longer_one)
{
    int fd = sample_file();

    assert_ok(layer_write_index(fd, &(struct layer_index){.size = SIZE}, &err));
    assert_ok(read_index(fd));
    ck_assert_uint_eq(found.count, 0);
}

static struct layer_run unsound[][2] = {
    {{0, 2, RUN_DATA}, {1, 1, RUN_DATA}},          {{5, 1, RUN_DATA}, {2, 1, RUN_DATA}},
    {{0, 1, RUN_DATA}, {2, 0, RUN_DATA}},          {{0, 1, RUN_DATA}, {2, 1, RUN_ZERO + 1}},
    {{0, 1, RUN_DATA}, {PAGES - 1, 2, RUN_DATA}},  {{0, 1, RUN_DATA}, {PAGES, 1, RUN_ZERO}},
    {{0, 1, RUN_DATA}, {UINT64_MAX, 2, RUN_DATA}},
};

TEST_EACH(unsound_runs_are_refused_even_with_a_good_checksum, unsound)
{
    assert_ok(read_index(layer_holding(NULL, &(struct layer_index){SIZE, unsound[row], 1})));
    assert_fails(read_index(layer_holding(NULL, &(struct layer_index){SIZE, unsound[row], 2})),
                 EBADMSG, "index is damaged");
}

TEST(a_file_cut_anywhere_is_refused)
{
    int fd = sample_file();

    for (uint64_t length = length_of(fd); length > 0;) {
        length = length > SIZE ? length - 1 : length / 2;
        MUST(ftruncate(fd, (off_t)length) == 0);
        assert_fails(read_index(fd), EBADMSG, "cut short");
    }
}

TEST(any_flipped_bit_of_the_index_is_noticed)
{
    int fd = sample_file();

    for (uint64_t bit = PAGES * PAGE_BYTES * 8; bit < 8 * length_of(fd); bit++) {
        uint8_t byte;

        MUST(io_pread(fd, &byte, 1, bit / 8) == 0);
        patch(fd, bit / 8, &(uint8_t){byte ^ 1U << bit % 8}, 1);
        assert_fails(read_index(fd), EBADMSG, "it ");
        patch(fd, bit / 8, &byte, 1);
    }
    assert_ok(read_index(fd));
}

TEST(a_newer_layer_says_so)
{
    int fd = sample_file();

    patch(fd, length_of(fd) - VERSION_FROM_END, &(uint32_t){LAYER_VERSION + 1}, sizeof(uint32_t));
    assert_fails(read_index(fd), EBADMSG, "newer than this build");
}

TEST(a_raw_image_has_holes_for_its_zero_pages)
{
    static _Alignas(uint64_t) uint8_t image[8 * MIB], stored[sizeof image];
    int fd = file_holding("", 0);

    image[PAGE_BYTES - 1] = image[4 * MIB] = 1;
    assert_ok(image_write_sparse(fd, image, sizeof image, &err));
    ck_assert_int_eq(io_pread(fd, stored, sizeof stored, 0), 0);
    ck_assert(memcmp(stored, image, sizeof image) == 0);
    ck_assert_int_lt(lseek(fd, 0, SEEK_HOLE), 4 * MIB);
}

TEST(a_footer_past_the_limit_is_refused_before_its_index_is_read)
{
    int fd = sample_file();

    patch(fd, length_of(fd) - VERSION_FROM_END - sizeof(uint32_t), &(uint32_t){UINT32_MAX},
          sizeof(uint32_t));
    assert_fails(read_index(fd), EBADMSG, "at most 4194304 runs and 8 TiB");
}
