#include "base/flags.h"

#include <stdio.h>

#include "base/text.h"
#include "tests/unit/test.h"

#define WORDS_MAX 16

static struct {
    bool all;
    uint64_t bits, number;
    const char *name, *proxy;
    const char *const *labels;
    size_t length;
} got;

static int parse_length(void *length, const char *text, struct error *failure)
{
    *(size_t *)length = strlen(text);
    return text[0] == '!' ? error_set(failure, EDOM, "it is too loud") : 0;
}

static const struct flag number_flags[] = {
    {"time", FLAG_DURATION, &got.number, "S"},
    {"count", FLAG_COUNT, &got.number, "N"},
    {"level", FLAG_NUMBER, &got.number, "N", .number = 9},
    {"size", FLAG_SIZE, &got.number, "SIZE"},
    {"bytes", FLAG_BYTES, &got.number, "BYTES"},
    {"colour", FLAG_CHOICE, &got.number, "NAME", .choices = (const char *[]){"red", "blue", NULL}},
    {0},
};

static const struct flag table[] = {
    {"all", FLAG_SWITCH, &got.all, NULL, NULL, 'a'},
    {"low", FLAG_BIT, &got.bits, NULL, NULL, 'l', 0x1},
    {"high", FLAG_BIT, &got.bits, NULL, NULL, 'H', 0x30},
    FLAGS_OF(number_flags),
    {"name", FLAG_TEXT, &got.name, "NAME", NULL, 'n', .use = FLAG_REQUIRED},
    {"name-of-proxy", FLAG_TEXT_OR_NONE, &got.proxy, "URL"},
    {"label", FLAG_LIST, &got.labels, "K=V", .use = FLAG_REPEATABLE},
    {"word", FLAG_CUSTOM, &got.length, "WORD", .parse = parse_length},
    {"pci", FLAG_UNSUPPORTED, .help = "PCI bus"},
    {0},
};

static struct flag_parser parser = {table};

/* Splits `line` at its spaces, and parses the words up to the first stop. */
static int parse(const char *line)
{
    static char text[256], *words[WORDS_MAX];

    MUST(text_copy(text, sizeof text, line));
    parser.words = words;
    parser.count = 0;
    for (char *rest = text; rest;) {
        MUST(parser.count < WORDS_MAX);
        words[parser.count++] = strsep(&rest, " ");
    }
    return flags_parse(&parser, &err);
}

TEST(a_flag_that_is_not_given_keeps_its_value)
{
    got.name = "old";
    ck_assert_int_eq(parse("--all"), FLAGS_END);
    ck_assert(got.all);
    ck_assert_str_eq(got.name, "old");
}

TEST(a_bit_flag_adds_its_bits_to_those_that_are_set)
{
    got.bits = 0x100;
    ck_assert_int_eq(parse("--low --high"), FLAGS_END);
    ck_assert_uint_eq(got.bits, 0x131);
}

static const char *const spellings[] = {"--name a=b", "--name=a=b", "-n a=b",
                                        "-na=b",      "-aln a=b",   "-alna=b"};

TEST_EACH(a_value_is_attached_or_is_the_next_word, spellings)
{
    ck_assert_int_eq(parse(spellings[row]), FLAGS_END);
    ck_assert_str_eq(got.name, "a=b");
}

TEST(short_flags_can_share_a_word)
{
    ck_assert_int_eq(parse("-alH"), FLAGS_END);
    ck_assert(got.all && got.bits == 0x31);
}

TEST(a_value_may_look_like_a_flag)
{
    ck_assert_int_eq(parse("--name --help"), FLAGS_END);
    ck_assert_str_eq(got.name, "--help");
}

TEST(a_name_that_starts_with_another_name_is_its_own_flag)
{
    ck_assert_int_eq(parse("--name-of-proxy=p"), FLAGS_END);
    ck_assert_str_eq(got.proxy, "p");
    ck_assert_ptr_null(got.name);
}

TEST(none_is_empty_text_only_for_a_flag_that_allows_it)
{
    ck_assert_int_eq(parse("--name none --name-of-proxy none"), FLAGS_END);
    ck_assert_str_eq(got.name, "none");
    ck_assert_str_eq(got.proxy, "");
}

TEST(a_custom_flag_stores_what_its_function_parses)
{
    ck_assert_int_eq(parse("--word abc"), FLAGS_END);
    ck_assert_uint_eq(got.length, 3);
}

static const struct {
    const char *line;
    uint64_t number;
} numbers[] = {
    {"--time 30", 30000},
    {"--time 1.5", 1500},
    {"--time 1.001", 1001},
    {"--time .5s", 500},
    {"--time 7ms", 7},
    {"--time 0.0001", 1},
    {"--time 10m", 600000},
    {"--time 2h", 7200000},
    {"--time 1d", 86400000},
    {"--time 100000000000", 100000000000000},
    {"--count 1", 1},
    {"--count 4294967295", UINT32_MAX},
    {"--level 0", 0},
    {"--level 9", 9},
    {"--size 512", 512},
    {"--size 1.5G", 1536},
    {"--bytes 1", 1},
    {"--bytes 12B", 12},
    {"--bytes 500k", 500 * KIB},
    {"--bytes 1.5MB", 1536 * KIB},
    {"--bytes 2GiB", 2 * GIB},
    {"--bytes 1T", 1024 * GIB},
    {"--bytes none", UINT64_MAX},
    {"--colour red", 1},
    {"--colour blue", 2},
};

TEST_EACH(a_number_is_stored_in_its_unit, numbers)
{
    got.number = 77;
    ck_assert_int_eq(parse(numbers[row].line), FLAGS_END);
    ck_assert_uint_eq(got.number, numbers[row].number);
}

static const char *const malformed[] = {"",    ".",   "-1",  "+1",  "\t1", "1.2.3",
                                        "1e3", "0x1", "inf", "nan", "1x",  "99999999999999999999"};

TEST_EACH(no_type_of_number_accepts_malformed_text, malformed)
{
    for (const struct flag *flag = number_flags; flag->name; flag++) {
        char line[64];

        text_format(line, sizeof line, "--%s=%s", flag->name, malformed[row]);
        assert_fails(parse(line), EINVAL, flag->name);
    }
}

static const struct {
    const char *line;
    int code;
    const char *message;
} faults[] = {
    {"--name", EINVAL, "--name needs a value"},
    {"-an", EINVAL, "--name needs a value"},
    {"--name=", EINVAL, "--name takes a value, not \"\""},
    {"--name-of-proxy=", EINVAL, "--name-of-proxy takes a value"},
    {"--all=yes", EINVAL, "--all takes no value, not \"yes\""},
    {"--time 0", EINVAL, "--time takes a time above zero"},
    {"--time 100000000001", EINVAL, "--time takes a time above zero"},
    {"--count 0", EINVAL, "--count takes a whole number above zero, not \"0\""},
    {"--count 4294967296", EINVAL, "--count takes a whole number above zero"},
    {"--level 10", EINVAL, "--level takes a number up to 9"},
    {"--size 0.5", EINVAL, "--size takes a size"},
    {"--bytes 0", EINVAL, "--bytes takes none, or bytes"},
    {"--bytes K", EINVAL, "--bytes takes none, or bytes"},
    {"--bytes 1Ki", EINVAL, "--bytes takes none, or bytes"},
    {"--bytes 1000000T", EINVAL, "--bytes takes none, or bytes"},
    {"--colour Red", EINVAL, "--colour takes red or blue, not \"Red\""},
    {"--word !", EDOM, "--word \"!\": it is too loud"},
    {"--pci", ENOTSUP, "--pci is not supported: Dayfly has no PCI bus"},
};

TEST_EACH(a_refusal_names_the_flag_and_the_fault, faults)
{
    assert_fails(parse(faults[row].line), faults[row].code, faults[row].message);
}

static const struct {
    const char *word;
    int stop;
    char letter;
} stops[] = {
    {"file", FLAGS_OPERAND},      {"-", FLAGS_OPERAND},      {"", FLAGS_OPERAND},
    {"--", FLAGS_DASHES},         {"--help", FLAGS_HELP},    {"-ah", FLAGS_HELP, 'h'},
    {"--al", FLAGS_UNKNOWN},      {"--alls", FLAGS_UNKNOWN}, {"--=", FLAGS_UNKNOWN},
    {"-axl", FLAGS_UNKNOWN, 'x'},
};

TEST_EACH(parsing_stops_at_a_word_for_the_caller_and_can_continue, stops)
{
    char line[64];

    text_format(line, sizeof line, "--count 1 %s --count 2", stops[row].word);
    ck_assert_int_eq(parse(line), stops[row].stop);
    ck_assert_str_eq(parser.word, stops[row].word);
    ck_assert_int_eq(parser.letter, stops[row].letter);
    ck_assert(got.number == 1 && parser.count == 2);
    ck_assert_int_eq(flags_parse(&parser, &err), FLAGS_END);
    ck_assert_uint_eq(got.number, 2);
}

TEST(an_unknown_letter_is_not_reported_for_a_later_word)
{
    ck_assert_int_eq(parse("-x --other"), FLAGS_UNKNOWN);
    ck_assert_int_eq(flags_parse(&parser, &err), FLAGS_UNKNOWN);
    ck_assert_int_eq(parser.letter, '\0');
}

TEST(a_parser_without_a_table_knows_only_help)
{
    parser.table = NULL;
    ck_assert_int_eq(parse("--all"), FLAGS_UNKNOWN);
    ck_assert_int_eq(parse("-h"), FLAGS_HELP);
}

TEST(the_last_of_repeated_values_wins)
{
    ck_assert_int_eq(parse("--name a -n b"), FLAGS_END);
    ck_assert_str_eq(got.name, "b");
}

TEST(a_strict_parser_accepts_repeats_only_of_repeatable_flags)
{
    parser.refuses_repeats = true;
    ck_assert_int_eq(parse("--label a --name a --label b operand -n b"), FLAGS_OPERAND);
    assert_fails(flags_parse(&parser, &err), EINVAL, "--name is given twice");
}

TEST(a_list_keeps_its_values_in_order)
{
    ck_assert_int_eq(parse("--label a --all --label=b"), FLAGS_END);
    ck_assert_str_eq(got.labels[0], "a");
    ck_assert_str_eq(got.labels[1], "b");
    ck_assert_ptr_null(got.labels[2]);
}

TEST(a_list_is_bounded)
{
    for (int i = 0; i < FLAG_REPEATS_MAX; i++)
        ck_assert_int_eq(parse("--label a"), FLAGS_END);
    assert_fails(parse("--label a"), EINVAL, "--label takes fewer repeats");
    ck_assert_ptr_null(got.labels[FLAG_REPEATS_MAX]);
}

TEST(a_separate_value_is_a_short_word_that_is_not_a_long_flag)
{
    parser.separate_value_max = 3;
    ck_assert_int_eq(parse("--name -bc"), FLAGS_END);
    assert_fails(parse("--name abcd"), E2BIG, "--name takes at most 3 bytes");
    assert_fails(parse("--name --all"), EINVAL, "--name needs a value");
    ck_assert_int_eq(parse("--name=a"), FLAGS_UNKNOWN);
}

TEST(a_required_flag_must_be_given)
{
    ck_assert_int_eq(parse("--all --colour red --name-of-proxy p"), FLAGS_END);
    assert_fails(flags_check_required(&parser, &err), EINVAL, "--name is required");
    ck_assert_int_eq(parse("-n a"), FLAGS_END);
    assert_ok(flags_check_required(&parser, &err));
}

TEST(each_flag_of_a_full_table_is_tracked_separately)
{
    static struct flag full[FLAGS_MAX + 1];
    static char names[FLAGS_MAX][8];

    parser = (struct flag_parser){full, .refuses_repeats = true};
    for (int i = 0; i < FLAGS_MAX; i++) {
        text_format(names[i], sizeof names[i], "--f%d", i);
        full[i] = (struct flag){names[i] + 2, FLAG_SWITCH, &got.all, .use = FLAG_REQUIRED};
    }
    for (int i = 0; i < FLAGS_MAX; i++) {
        assert_fails(flags_check_required(&parser, &err), EINVAL, names[i]);
        ck_assert_int_eq(parse(names[i]), FLAGS_END);
    }
    assert_ok(flags_check_required(&parser, &err));
}

TEST(a_table_past_the_limit_is_refused)
{
    static struct flag crowded[FLAGS_MAX + 2];

    for (int i = 0; i <= FLAGS_MAX; i++)
        crowded[i] = (struct flag){"all", FLAG_SWITCH, &got.all};
    parser = (struct flag_parser){crowded};
    assert_fails(parse("--all"), E2BIG, "more than 64 flags");
}

TEST(the_help_has_a_line_for_each_supported_flag)
{
    const struct flag included[] = {{"id", FLAG_TEXT, NULL, "ID", "its name", .use = FLAG_REQUIRED},
                                    {0}};
    const struct flag shown[] = {
        {"all", FLAG_SWITCH, NULL, NULL, "everything", 'a'},
        FLAGS_OF(included),
        {"pci", FLAG_UNSUPPORTED, .help = "PCI bus"},
        {"label", FLAG_LIST, NULL, "K=V", "a label", .use = FLAG_REPEATABLE},
        {0},
    };

    test_capture_log();
    MUST(fflush(stdout) == 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0);
    flags_print(shown, 12);
    fflush(stdout);
    ck_assert_str_eq(test_log(), "  -a, --all    everything\n"
                                 "  --id ID      its name; required\n"
                                 "  --label K=V  a label; repeatable\n");
}
