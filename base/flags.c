#include "base/flags.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define DURATION_MS_MAX 1e14
#define BYTES_MAX 1e18

struct flag_list {
    const struct flag *each[FLAGS_MAX];
    size_t count;
    bool is_too_long;
};

static void list_flags(struct flag_list *list, const struct flag *table)
{
    for (const struct flag *flag = table; flag && flag->name; flag++) {
        if (flag->type == FLAG_TABLE)
            list_flags(list, flag->value);
        else if (list->count < FLAGS_MAX)
            list->each[list->count++] = flag;
        else
            list->is_too_long = true;
    }
}

bool flags_parse_duration(const char *text, uint64_t *ms)
{
    static const struct {
        const char *suffix;
        double ms;
    } units[] = {{"", 1e3}, {"ms", 1}, {"s", 1e3}, {"m", 6e4}, {"h", 36e5}, {"d", 864e5}};
    char *suffix;
    double number = strtod(text, &suffix);

    if (suffix == text || suffix != text + strspn(text, "0123456789."))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        double value = number * units[i].ms;

        if (strcmp(suffix, units[i].suffix) == 0 && value > 0 && value <= DURATION_MS_MAX) {
            *ms = MAX((uint64_t)(value + 0.5), 1);
            return true;
        }
    }
    return false;
}

static bool parse_bytes(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    char *suffix;
    double number = strtod(text, &suffix);
    bool is_decimal = suffix > text && suffix == text + strspn(text, "0123456789.");
    const char *prefix = *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;

    if (prefix) {
        number *= (double)(KIB << 10 * (prefix - prefixes));
        suffix += strcasecmp(suffix + 1, "iB") == 0 ? 2 : 1;
    }
    if (!is_decimal || (*suffix && strcmp(suffix, "B") != 0) || number < 1 || number > BYTES_MAX)
        return false;
    *bytes = (uint64_t)number;
    return true;
}

static int refuse(const struct flag *flag, const char *wanted, const char *text, struct error *err)
{
    return error_set(err, EINVAL, "--%s takes %s, not \"%s\"", flag->name, wanted, text);
}

static int store_in_list(const struct flag *flag, const char *text, struct error *err)
{
    const char ***list = flag->value;
    size_t count = 0;

    if (!*list && !(*list = calloc(FLAG_REPEATS_MAX + 1, sizeof **list)))
        return error_set(err, ENOMEM, "out of memory");
    while ((*list)[count])
        count++;
    if (count == FLAG_REPEATS_MAX)
        return refuse(flag, "fewer repeats", text, err);
    (*list)[count] = text;
    return 0;
}

static int store_choice(const struct flag *flag, const char *text, struct error *err)
{
    char wanted[128] = "";

    for (size_t i = 0; flag->choices[i]; i++) {
        if (strcmp(text, flag->choices[i]) == 0) {
            *(uint64_t *)flag->value = i + 1;
            return 0;
        }
        text_append(wanted, sizeof wanted, "%s%s", i ? " or " : "", flag->choices[i]);
    }
    return refuse(flag, wanted, text, err);
}

static int store_number(const struct flag *flag, const char *text, struct error *err)
{
    uint64_t *number = flag->value;

    if (flag->type == FLAG_DURATION && !flags_parse_duration(text, number))
        return refuse(flag, "a time above zero, such as 30, 1.5, 10m or 2h", text, err);
    if (flag->type == FLAG_COUNT && !(text_to_number(text, UINT32_MAX, number) && *number > 0))
        return refuse(flag, "a whole number above zero", text, err);
    if (flag->type == FLAG_NUMBER && !text_to_number(text, flag->number, number))
        return error_set(err, EINVAL, "--%s takes a number up to %" PRIu64, flag->name,
                         flag->number);
    if (flag->type == FLAG_SIZE && !(text_to_mib(text, number) && *number > 0))
        return refuse(flag, "a size, such as 512M or 2G", text, err);
    if (flag->type == FLAG_BYTES && strcmp(text, "none") == 0)
        *number = UINT64_MAX;
    else if (flag->type == FLAG_BYTES && !parse_bytes(text, number))
        return refuse(flag, "none, or bytes such as 4096, 500K or 2G", text, err);
    return 0;
}

static int store(const struct flag *flag, const char *text, struct error *err)
{
    switch (flag->type) {
    case FLAG_SWITCH:
        *(bool *)flag->value = true;
        return 0;
    case FLAG_BIT:
        *(uint64_t *)flag->value |= flag->number;
        return 0;
    case FLAG_TEXT:
    case FLAG_TEXT_OR_NONE:
        *(const char **)flag->value =
            flag->type == FLAG_TEXT_OR_NONE && strcmp(text, "none") == 0 ? "" : text;
        return text[0] ? 0 : refuse(flag, "a value", text, err);
    case FLAG_LIST:
        return store_in_list(flag, text, err);
    case FLAG_CHOICE:
        return store_choice(flag, text, err);
    case FLAG_CUSTOM:
        if (flag->parse(flag->value, text, err) < 0)
            return error_wrap(err, "--%s \"%.80s\"", flag->name, text);
        return 0;
    case FLAG_UNSUPPORTED:
        return error_set(err, ENOTSUP, "--%s is not supported: Dayfly has no %s", flag->name,
                         flag->help);
    default:
        return store_number(flag, text, err);
    }
}

static const char *next_word(struct flag_parser *parser)
{
    if (parser->count == 0)
        return NULL;
    parser->count--;
    return *parser->words++;
}

/* Stores the flag at index `number`. `attached` is the value that came in the same word as the
 * flag, or NULL. */
static int take(struct flag_parser *parser, const struct flag_list *list, size_t number,
                const char *attached, struct error *err)
{
    const struct flag *flag = list->each[number];
    size_t size_max = parser->separate_value_max;

    if (parser->refuses_repeats && parser->seen >> number & 1 && flag->use != FLAG_REPEATABLE)
        return error_set(err, EINVAL, "--%s is given twice", flag->name);
    parser->seen |= UINT64_C(1) << number;
    if (!flag->placeholder)
        return attached ? refuse(flag, "no value", attached, err) : store(flag, "", err);

    const char *text = attached ?: next_word(parser);
    if (!text || (size_max && text_after(text, "--")))
        return error_set(err, EINVAL, "--%s needs a value", flag->name);
    if (size_max && strlen(text) > size_max)
        return error_set(err, E2BIG, "--%s takes at most %zu bytes", flag->name, size_max);
    return store(flag, text, err);
}

static int take_long(struct flag_parser *parser, const struct flag_list *list, const char *name,
                     struct error *err)
{
    if (strcmp(name, "help") == 0)
        return FLAGS_HELP;
    for (size_t i = 0; i < list->count; i++) {
        const char *rest = text_after(name, list->each[i]->name);

        if (rest && (!rest[0] || (rest[0] == '=' && !parser->separate_value_max)))
            return take(parser, list, i, rest[0] ? rest + 1 : NULL, err);
    }
    return FLAGS_UNKNOWN;
}

static int take_letters(struct flag_parser *parser, const struct flag_list *list,
                        const char *letters, struct error *err)
{
    for (; *letters; letters++) {
        size_t i = 0;

        while (i < list->count && list->each[i]->letter != *letters)
            i++;
        if (i == list->count) {
            parser->letter = *letters;
            return *letters == 'h' ? FLAGS_HELP : FLAGS_UNKNOWN;
        }
        if (list->each[i]->placeholder)
            return take(parser, list, i, letters[1] ? letters + 1 : NULL, err);
        TRY(take(parser, list, i, NULL, err));
    }
    return 0;
}

int flags_parse(struct flag_parser *parser, struct error *err)
{
    struct flag_list list = {0};
    int stop = FLAGS_END;

    list_flags(&list, parser->table);
    if (list.is_too_long)
        return error_set(err, E2BIG, "the table has more than %d flags", FLAGS_MAX);
    parser->letter = '\0';
    while (stop == FLAGS_END && (parser->word = next_word(parser))) {
        const char *word = parser->word;

        if (word[0] != '-' || !word[1])
            stop = FLAGS_OPERAND;
        else if (word[1] != '-')
            stop = take_letters(parser, &list, word + 1, err);
        else
            stop = word[2] ? take_long(parser, &list, word + 2, err) : FLAGS_DASHES;
    }
    return stop;
}

int flags_check_required(const struct flag_parser *parser, struct error *err)
{
    struct flag_list list = {0};

    list_flags(&list, parser->table);
    for (size_t i = 0; i < list.count; i++) {
        if (list.each[i]->use == FLAG_REQUIRED && !(parser->seen >> i & 1))
            return error_set(err, EINVAL, "--%s is required", list.each[i]->name);
    }
    return 0;
}

void flags_print(const struct flag *table, int width)
{
    static const char *const notes[] = {
        [FLAG_OPTIONAL] = "", [FLAG_REQUIRED] = "; required", [FLAG_REPEATABLE] = "; repeatable"};
    struct flag_list list = {0};

    list_flags(&list, table);
    for (size_t i = 0; i < list.count; i++) {
        const struct flag *flag = list.each[i];
        char names[64] = "";

        if (flag->letter)
            text_format(names, sizeof names, "-%c, ", flag->letter);
        text_append(names, sizeof names, "--%s %s", flag->name, flag->placeholder ?: "");
        if (flag->type != FLAG_UNSUPPORTED)
            printf("  %-*s %s%s\n", width, names, flag->help, notes[flag->use]);
    }
}
