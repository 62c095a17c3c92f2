#include "snapshot/state.h"

#include "base/io.h"
#include "snapshot/working_set.h"
#include "tests/unit/test.h"

#define VERSION_OFFSET 8

static struct state_reader reader;

static int sample_file(void)
{
    AUTO(state_writer_free) struct state_writer writer = {0};

    state_put(&writer, "TEXT", "odd", 3);
    state_put(&writer, "NONE", "", 0);
    state_put(&writer, "LIST", (uint64_t[]){1, 2, 3}, 3 * sizeof(uint64_t));
    return state_holding(&writer);
}

static int read_file(int fd)
{
    state_reader_free(&reader);
    MUST(lseek(fd, 0, SEEK_SET) == 0);
    return state_read(&reader, fd, &err);
}

TEST(records_come_back_in_order_and_aligned)
{
    const void *items;
    char text[4] = "";
    size_t count;

    assert_ok(read_file(sample_file()));
    assert_ok(state_get(&reader, "TEXT", text, 3, &err));
    ck_assert_str_eq(text, "odd");
    assert_fails(state_expect_end(&reader, &err), EBADMSG, "records to spare");
    assert_ok(state_get_array(&reader, "NONE", 1, 0, &items, &count, &err));
    ck_assert_uint_eq(count, 0);
    assert_ok(state_get_array(&reader, "LIST", sizeof(uint64_t), 3, &items, &count, &err));
    ck_assert(count == 3 && (uintptr_t)items % 8 == 0 && ((const uint64_t *)items)[2] == 3);
    assert_ok(state_expect_end(&reader, &err));
    assert_fails(state_get(&reader, "MORE", text, 1, &err), EBADMSG, "MORE record is missing");
}

static int carry_working_set(struct layer_run run, uint64_t pages, struct working_set *set)
{
    AUTO(state_writer_free) struct state_writer writer = {0};

    working_set_put(&writer, &(struct working_set){.written = {0, &run, 1}});
    assert_ok(read_file(state_holding(&writer)));
    return working_set_get(&reader, pages * PAGE_BYTES, set, &err);
}

TEST(a_working_set_must_be_small_and_inside_the_memory)
{
    struct layer_run largest = {1, WORKING_SET_PAGES_MAX, RUN_DATA};
    struct working_set set;

    assert_ok(carry_working_set(largest, largest.count + 1, &set));
    ck_assert(set.touched.count == 0 && set.written.runs[0].first == 1 && !set.rehearsing);
    assert_fails(carry_working_set(largest, largest.count, &set), EBADMSG, "bad runs");
    largest.count++;
    assert_fails(carry_working_set(largest, UINT32_MAX, &set), EBADMSG, "bad runs");
}

TEST(a_working_set_is_found_behind_other_records_and_may_be_absent)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    struct layer_index runs = {0, &(struct layer_run){0, 1, RUN_DATA}, 1};
    struct working_set set;

    assert_ok(read_file(sample_file()));
    assert_ok(working_set_find(&reader, MIB, &set, &err));
    ck_assert(set.touched.count == 0 && set.warm.count == 0);

    state_put(&writer, "TEXT", "TUCH", 3);
    working_set_put(&writer, &(struct working_set){.touched = runs, .warm = runs});
    assert_ok(read_file(state_holding(&writer)));
    assert_ok(working_set_find(&reader, MIB, &set, &err));
    ck_assert(set.touched.count == 1 && set.written.count == 0 && set.warm.count == 1);
}

TEST(a_record_of_another_name_or_size_is_refused)
{
    const void *items;
    char text[8];
    size_t count;

    assert_ok(read_file(sample_file()));
    assert_fails(state_get(&reader, "LIST", text, 3, &err), EBADMSG, "LIST record is missing");
    assert_fails(state_get(&reader, "TEXT", text, 2, &err), EBADMSG, "wrong size");
    assert_fails(state_get(&reader, "TEXT", text, 4, &err), EBADMSG, "wrong size");
    assert_fails(state_get_array(&reader, "TEXT", 1, 2, &items, &count, &err), EBADMSG,
                 "wrong size");
    assert_ok(state_get(&reader, "TEXT", text, 3, &err));
    assert_fails(state_get(&reader, "NONE", text, 1, &err), EBADMSG, "is empty");
}

TEST(a_record_cannot_reach_past_the_file_even_with_a_good_checksum)
{
    struct state_writer writer = {0};
    char text[16] = "";

    state_put(&writer, "TEXT", text, sizeof text);
    writer.size -= 8;
    reader = state_reread(&writer);
    assert_fails(state_get(&reader, "TEXT", text, sizeof text, &err), EBADMSG, "wrong size");
}

TEST(a_file_cut_anywhere_is_called_cut)
{
    int fd = sample_file();

    for (uint64_t length = length_of(fd); length-- > 0;) {
        MUST(ftruncate(fd, (off_t)length) == 0);
        assert_fails(read_file(fd), EBADMSG, "cut short");
    }
}

TEST(any_flipped_bit_is_noticed)
{
    int fd = sample_file();

    for (uint64_t bit = 0; bit < 8 * length_of(fd); bit++) {
        uint8_t byte;

        MUST(io_pread(fd, &byte, 1, bit / 8) == 0);
        patch(fd, bit / 8, &(uint8_t){byte ^ 1U << bit % 8}, 1);
        assert_fails(read_file(fd), EBADMSG, "it ");
        patch(fd, bit / 8, &byte, 1);
    }
    assert_ok(read_file(fd));
}

TEST(bytes_after_the_end_are_corruption)
{
    int fd = sample_file();

    patch(fd, length_of(fd), "", 1);
    assert_fails(read_file(fd), EBADMSG, "corrupt");
}

TEST(a_newer_file_says_so_and_what_to_do)
{
    int fd = sample_file();

    patch(fd, VERSION_OFFSET, &(uint32_t){STATE_VERSION + 1}, sizeof(uint32_t));
    assert_fails(read_file(fd), EBADMSG, "newer than this build");
    assert_contains(err.hint, "the Dayfly that saved it");
}

TEST(another_kind_of_file_is_no_state_file)
{
    int fd = file_holding("{}", 2);

    assert_fails(read_file(fd), EBADMSG, "not a Dayfly state file");
    MUST(ftruncate(fd, GIB) == 0);
    assert_fails(read_file(fd), EBADMSG, "too large, past the limit of 4 MiB");
}

TEST(a_state_too_large_to_read_back_is_not_written)
{
    AUTO(state_writer_free) struct state_writer writer = {0};
    static uint8_t large[STATE_SIZE_MAX];

    state_put(&writer, "HUGE", large, sizeof large);
    assert_fails(state_write(&writer, file_holding("", 0), &err), ENOMEM, "too large");
}
