#include "base/text.h"

#include "tests/unit/test.h"

TEST(text_that_just_fits_is_whole_and_one_byte_more_is_cut)
{
    char buffer[4];

    ck_assert(text_copy(buffer, sizeof buffer, "abc"));
    ck_assert(!text_copy(buffer, sizeof buffer, "wxyz"));
    ck_assert_str_eq(buffer, "wxy");
    ck_assert(!text_format(buffer, sizeof buffer, "%d", 1234));
    ck_assert(text_format(buffer, sizeof buffer, "%d", 12));
    ck_assert(text_append(buffer, sizeof buffer, "3"));
    ck_assert(!text_append(buffer, sizeof buffer, "4"));
    ck_assert_str_eq(buffer, "123");
}

static const struct {
    const char *text, *shown;
} printables[] = {
    {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\xaa\xb0", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\xaa\xb0"},
    {"\x1b[2J\r\n\x7f.", "?[2J???."},
    {"\xc2\x9b C1 control", "?? C1 control"},
    {"\xc0\xaf overlong \xe0\x9f\xbf", "?? overlong ???"},
    {"\xed\xa0\x80 surrogate", "??? surrogate"},
    {"\xf4\x90\x80\x80 too high \xff", "???? too high ?"},
    {"\x80 cut \xe2\x82", "? cut ??"},
};

TEST_EACH(only_printable_utf8_survives, printables)
{
    char text[64];

    text_copy(text, sizeof text, printables[row].text);
    text_make_printable(text, strlen(text));
    ck_assert_str_eq(text, printables[row].shown);
}

TEST(a_number_may_reach_its_limit_but_not_pass_it)
{
    uint64_t value = 0;

    ck_assert(text_to_number("0255", 255, &value) && value == 255);
    ck_assert(!text_to_number("256", 255, &value) && value == 255);
    ck_assert(text_to_number("18446744073709551615", UINT64_MAX, &value) && value == UINT64_MAX);
}

static const char *const no_numbers[] = {
    "", "-1", "+1", " 1", "1 ", "0x1", "1.0", "18446744073709551616", "184467440737095516150",
};

TEST_EACH(a_number_is_digits_and_nothing_else, no_numbers)
{
    uint64_t value;

    ck_assert(!text_to_number(no_numbers[row], UINT64_MAX, &value));
}

TEST(a_name_has_a_length_and_an_alphabet)
{
    ck_assert(text_is_name("aZ-9", 4, "-"));
    ck_assert(!text_is_name("aZ-9", 3, "-"));
    ck_assert(!text_is_name("aZ-9", 4, "_"));
    ck_assert(!text_is_name("", 4, "-"));
    ck_assert(!text_is_name("\xc3\xa9", 4, "-"));
}

TEST(an_error_keeps_its_code_and_hint_under_context_and_stays_printable)
{
    errno = ENOENT;
    error_record_errno(&err, "cannot open %s", "a\nb");
    error_record_hint(&err, "try %s", "\x1b");
    error_record_context(&err, "drive %d", 1);
    ck_assert_str_eq(err.message, "drive 1: cannot open a?b: No such file or directory");
    ck_assert_str_eq(err.hint, "try ?");
    ck_assert_int_eq(err.code, ENOENT);
}

TEST(a_long_error_is_not_cut_inside_a_character)
{
    error_record(&err, EINVAL, "%*s\xe2\x82\xac", (int)sizeof err.message - 3, "");
    ck_assert_str_eq(err.message + sizeof err.message - 3, "??");
}
