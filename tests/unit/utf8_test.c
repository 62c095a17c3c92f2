#include "base/utf8.h"

#include "tests/unit/test.h"

#define BAD "\xef\xbf\xbd"

static const char *const texts[][2] = {
    {"\xf0\x9f\xa6\x9f \xc3\xa9", "\xf0\x9f\xa6\x9f \xc3\xa9"},
    {"\xff\xc3\xa9", BAD "\xc3\xa9"},
    {"\xc0\x80", BAD BAD},
    {"\xe0\x9f\xbf", BAD BAD BAD},
    {"\xed\xa0\x80", BAD BAD BAD},
    {"\xf4\x90\x80\x80", BAD BAD BAD BAD},
    {"a\xe2\x82", "a" BAD BAD},
};

TEST_EACH(only_what_is_no_character_is_replaced, texts)
{
    bool exact;
    AUTO_JSON *string = utf8_from_bytes(texts[row][0], strlen(texts[row][0]), &exact);

    ck_assert_str_eq(json_string_value(string), texts[row][1]);
    ck_assert(exact == (row == 0));
}

TEST(any_bytes_become_a_string)
{
    for (uint64_t seed = 1; seed < 2000; seed++) {
        char data[24];
        bool exact;

        random_fill(seed, data, sizeof data);

        AUTO_JSON *string = utf8_from_bytes(data, sizeof data, &exact);
        ck_assert_uint_ge(json_string_length(string), sizeof data);
    }
}

TEST(the_start_of_a_character_is_told_from_a_whole_one)
{
    for (size_t size = 0; size <= 5; size++)
        ck_assert_uint_eq(utf8_unfinished("a\xf0\x9f\xa6\x9f", size),
                          (size_t)("001230"[size] - '0'));
}

static void check_round_trip(const char *name)
{
    AUTO_JSON *escaped = utf8_escape(name);

    ck_assert_ptr_nonnull(escaped);

    AUTO_FREE char *text = strdup(json_string_value(escaped));
    utf8_unescape(text);
    ck_assert_str_eq(text, name);
}

TEST(any_name_comes_back_from_its_escaped_form)
{
    AUTO_JSON *escaped = utf8_escape("\xc3\xa9\xff");

    ck_assert_str_eq(json_string_value(escaped), "\u00e9\U0010FEFF");
    check_round_trip("\U0010FEFF\xff\xf4\x8f");
    for (uint64_t seed = 1; seed < 2000; seed++) {
        char name[24] = "";

        random_fill(seed, name, sizeof name - 1);
        check_round_trip(name);
    }
}
