#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "cli/cli.h"
#include "sandbox/template/recipe.h"

#define DURATION_MS_MAX 1e14
#define BYTES_MAX 1e18

/* Taking a flag gives 0 to go on, EXIT_DAYFLY, or this. */
#define HELP_SHOWN 1

bool parse_duration(const char *text, uint64_t *ms)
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
            *ms = MAX((uint64_t)value, 1);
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

/* The verb's own flags, then those that it shares. Start with NULL; the end is NULL. */
static const struct flag *next_flag(const struct verb *verb, const struct flag *flag)
{
    const struct flag *next = flag ? flag + 1 : verb->flags;

    if (next && next->name)
        return next;
    for (const struct flag *shared = verb->shared_flags; shared && shared->name; shared++) {
        if (shared == flag)
            return NULL;
    }
    return verb->shared_flags;
}

static void print_flag(const struct flag *flag)
{
    char names[48] = "";

    if (flag->letter)
        text_format(names, sizeof names, "-%c, ", flag->letter);
    text_append(names, sizeof names, "--%s %s", flag->name,
                flag->placeholder ? flag->placeholder : "");
    printf("  %-20s %s\n", names, flag->help);
}

static int show_help(const struct verb *verb)
{
    printf("Usage: dayfly %s%s %s\n%s.\n", verb->name, next_flag(verb, NULL) ? " [OPTION]..." : "",
           verb->operands, verb->summary);
    if (verb->details)
        printf("\n%s\n", verb->details);
    for (const struct flag *flag = NULL; (flag = next_flag(verb, flag));) {
        if (flag == next_flag(verb, NULL))
            putchar('\n');
        print_flag(flag);
    }
    printf("\nExample:\n  %s\n", verb->example);
    return HELP_SHOWN;
}

/* Returns what the value should have been, or NULL. */
static const char *store(const struct flag *flag, const char *text)
{
    uint64_t *number = flag->value;
    struct list *list = flag->value;

    switch (flag->type) {
    case FLAG_SWITCH:
        *(bool *)flag->value = true;
        return text ? "no value" : NULL;
    case FLAG_TEXT:
        *(const char **)flag->value = text;
        return text[0] ? NULL : "a value";
    case FLAG_LIST:
        if (list->count == REPEATS_MAX)
            return "fewer repeats";
        list->items[list->count++] = text;
        return NULL;
    case FLAG_DURATION:
        return parse_duration(text, number) ? NULL
                                            : "a time above zero, such as 30, 1.5, 10m or 2h";
    case FLAG_COUNT:
        return text_to_number(text, UINT32_MAX, number) && *number > 0 ? NULL
                                                                       : "a number above zero";
    case FLAG_BYTES:
        *number = DAYFLY_UNLIMITED;
        return strcmp(text, "none") == 0 || parse_bytes(text, number)
                   ? NULL
                   : "none, or bytes such as 4096, 500K or 2G";
    default:
        return recipe_parse_size(text, number) && *number > 0 ? NULL : "a size, such as 512M or 2G";
    }
}

/* `value` is what came attached to the flag, if anything. */
static int take_flag(const struct verb *verb, const struct flag *flag, const char *value,
                     char ***next)
{
    if (flag->type != FLAG_SWITCH && !value && !(value = *(*next)++))
        return fail_with_usage(verb, "--%s needs a value", flag->name);

    const char *wanted = store(flag, value);
    return wanted ? fail_with_usage(verb, "--%s takes %s, not \"%s\"", flag->name, wanted, value)
                  : 0;
}

static int take_long(const struct verb *verb, const char *word, char ***next)
{
    size_t length = strcspn(word, "=");

    if (strcmp(word, "help") == 0)
        return show_help(verb);
    for (const struct flag *flag = NULL; (flag = next_flag(verb, flag));) {
        if (strlen(flag->name) == length && strncmp(flag->name, word, length) == 0)
            return take_flag(verb, flag, word[length] ? word + length + 1 : NULL, next);
    }
    return fail_with_usage(verb, "\"%s\" has no option --%.*s", verb->name, (int)length, word);
}

static int take_letters(const struct verb *verb, const char *letters, char ***next)
{
    for (; *letters; letters++) {
        const struct flag *flag = next_flag(verb, NULL);

        if (*letters == 'h')
            return show_help(verb);
        while (flag && flag->letter != *letters)
            flag = next_flag(verb, flag);
        if (!flag)
            return fail_with_usage(verb, "\"%s\" has no option -%c", verb->name, *letters);
        if (flag->type != FLAG_SWITCH)
            return take_flag(verb, flag, letters[1] ? letters + 1 : NULL, next);
        take_flag(verb, flag, NULL, next);
    }
    return 0;
}

/* Operands are gathered at the front of `arguments`. */
int verb_invoke(const struct verb *verb, char **arguments)
{
    bool only_operands = false;
    int count = 0;

    if (verb->takes_everything)
        return verb->run(arguments);
    for (char *word, **next = arguments; (word = *next++);) {
        if (only_operands || word[0] != '-' || !word[1]) {
            arguments[count++] = word;
            only_operands |= verb->takes_command && count == verb->least;
        } else if (strcmp(word, "--") == 0) {
            only_operands = true;
        } else {
            int stop = word[1] == '-' ? take_long(verb, word + 2, &next)
                                      : take_letters(verb, word + 1, &next);

            if (stop)
                return stop == HELP_SHOWN ? EXIT_SUCCESS : stop;
        }
    }
    arguments[count] = NULL;

    if (count < verb->least)
        return fail_with_usage(verb, "\"%s\" needs %s", verb->name, verb->operands);
    if (verb->most >= verb->least && count > verb->most)
        return fail_with_usage(verb, "\"%s\" has no use for \"%s\"", verb->name,
                               arguments[verb->most]);
    return verb->run(arguments);
}

bool is_web_url(const char *text)
{
    return strncasecmp(text, "http://", strlen("http://")) == 0 ||
           strncasecmp(text, "https://", strlen("https://")) == 0;
}
