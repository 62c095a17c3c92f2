/* The flag parser, with a table that has every type of flag. The first byte of an input chooses
 * the parser's settings. The rest is the words, with spaces between them. */
#include <errno.h>

#include "base/flags.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define SEPARATE_VALUE_MAX 16
#define LEVEL_MAX 9
#define BITS 0x30

static struct values {
    bool all;
    uint64_t bits, colour, time, count, level, size, bytes;
    const char *name, *proxy;
    const char **labels;
} got;

static int parse_word(void *value, const char *text, struct error *err)
{
    (void)value;
    return text[0] == '!' ? error_set(err, EINVAL, "it starts with '!'") : 0;
}

static const struct flag number_flags[] = {
    {"time", FLAG_DURATION, &got.time, "S", .letter = 't'},
    {"count", FLAG_COUNT, &got.count, "N"},
    {"level", FLAG_NUMBER, &got.level, "N", .number = LEVEL_MAX},
    {"size", FLAG_SIZE, &got.size, "SIZE"},
    {"bytes", FLAG_BYTES, &got.bytes, "BYTES"},
    {0},
};

static const struct flag table[] = {
    {"all", FLAG_SWITCH, &got.all, .letter = 'a'},
    {"bits", FLAG_BIT, &got.bits, .letter = 'b', .number = BITS},
    FLAGS_OF(number_flags),
    {"colour", FLAG_CHOICE, &got.colour, "NAME", .choices = (const char *[]){"red", "blue", NULL}},
    {"name", FLAG_TEXT, &got.name, "NAME", .letter = 'n', .use = FLAG_REQUIRED},
    {"name-of-proxy", FLAG_TEXT_OR_NONE, &got.proxy, "URL"},
    {"label", FLAG_LIST, &got.labels, "K=V", .letter = 'l', .use = FLAG_REPEATABLE},
    {"word", FLAG_CUSTOM, NULL, "WORD", .parse = parse_word},
    {"pci", FLAG_UNSUPPORTED, .help = "PCI bus"},
    {0},
};

void fuzz_start(void)
{
    char repeats[1 + 4 * (FLAG_REPEATS_MAX + 1) + 1] = "0";

    fuzz_seed_text("0-abn x --time=1.5m --count 3 --level 9 --size 1.5G --bytes 2KiB file -- -h");
    fuzz_seed_text("1--colour blue --name-of-proxy none --label a -lb --word w --bytes none --pci");
    fuzz_seed_text("3--name x --all -t 7ms --help --other -z --word !");
    for (int i = 0; i <= FLAG_REPEATS_MAX; i++)
        text_append(repeats, sizeof repeats, "-la ");
    fuzz_seed_text(repeats);
}

static void check_stop(const struct flag_parser *parser, int stop)
{
    const char *word = parser->word;
    bool is_flag = word[0] == '-' && word[1];

    MUST(word == parser->words[-1]);
    MUST((stop == FLAGS_OPERAND) == !is_flag);
    MUST((stop == FLAGS_DASHES) == (strcmp(word, "--") == 0));
    MUST((parser->letter != '\0') == (is_flag && word[1] != '-'));
    MUST(!parser->letter || strchr(word + 1, parser->letter));
}

static void check_values(const struct flag_parser *parser)
{
    struct error err;

    MUST((flags_check_required(parser, &err) == 0) == (got.name != NULL));
    MUST(!got.name || got.name[0]);
    MUST(!got.name || strlen(got.name) <= (parser->separate_value_max ?: SIZE_MAX));
    MUST((got.bits == 0 || got.bits == BITS) && got.colour <= 2 && got.level <= LEVEL_MAX);
    MUST(got.time > 0 && got.time <= INT64_MAX && got.count > 0 && got.count <= UINT32_MAX);
    MUST(got.size > 0 && got.bytes > 0 && (got.bytes <= INT64_MAX || got.bytes == UINT64_MAX));
    MUST(!got.labels || (got.labels[0] && !got.labels[FLAG_REPEATS_MAX]));
}

void fuzz_one(struct input input)
{
    uint64_t settings = input_number(&input, 1);
    AUTO_FREE char *text = strndup((const char *)input.data, input.size);
    AUTO_FREE char **words = calloc(input.size + 1, sizeof *words);
    struct flag_parser parser = {table, words, .refuses_repeats = settings & 1,
                                 .separate_value_max = settings & 2 ? SEPARATE_VALUE_MAX : 0};
    struct error err = {0};
    int stop;

    MUST(text && words);
    for (char *rest = text; rest;)
        words[parser.count++] = strsep(&rest, " ");
    got = (struct values){.time = 1, .count = 1, .size = 1, .bytes = 1};
    while ((stop = flags_parse(&parser, &err)) > FLAGS_END)
        check_stop(&parser, stop);
    if (stop == FLAGS_END) {
        MUST(parser.count == 0);
        check_values(&parser);
    } else {
        MUST(stop == -1 && err.code != 0 && strncmp(err.message, "--", 2) == 0);
    }
    free(got.labels);
}
