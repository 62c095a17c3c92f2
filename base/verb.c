#include "base/verb.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define NAME_COLUMNS 20

static const struct verb *running;

void verb_record_refusal(const char *format, ...)
{
    char text[sizeof last_error()->message];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    error_record(last_error(), EINVAL, "%s", text);
    error_record_hint(last_error(), "see \"dayfly %s%s--help\"", running ? running->name : "",
                      running ? " " : "");
}

int verb_report_failure(void)
{
    log_failure(last_error());
    return EXIT_DAYFLY;
}

void verb_print_progress(void *context, const char *line)
{
    (void)context;
    log_info("%s", line);
}

static int show_help(const struct verb *verb)
{
    printf("Usage: dayfly %s%s %s\n%s.\n", verb->name, verb->flags ? " [OPTION]..." : "",
           verb->operands, verb->summary);
    if (verb->details)
        printf("\n%s\n", verb->details);
    if (verb->flags)
        putchar('\n');
    flags_print(verb->flags, NAME_COLUMNS);
    printf("\nExample:\n  %s\n", verb->example);
    return EXIT_SUCCESS;
}

struct arity {
    int least, most;
    bool takes_command;
};

static struct arity arity_of(const char *operands)
{
    struct arity arity = {.takes_command = strstr(operands, "[--]")};

    for (const char *at = operands; *at; at++) {
        bool starts_word = at == operands || at[-1] == ' ';

        arity.most += starts_word;
        arity.least += starts_word && *at != '[';
    }
    if (strstr(operands, "..."))
        arity.most = INT_MAX;
    return arity;
}

static int refuse_flag(const struct verb *verb, const struct flag_parser *parser)
{
    if (parser->letter)
        return verb_refuse("\"%s\" has no option -%c", verb->name, parser->letter);
    return verb_refuse("\"%s\" has no option %.*s", verb->name, (int)strcspn(parser->word, "="),
                       parser->word);
}

/* Parses the flags, moves the operands to the front of `words`, and runs the verb. */
static int parse_and_run(const struct verb *verb, char **words)
{
    struct flag_parser parser = {verb->flags, words};
    struct arity arity = arity_of(verb->operands);
    struct error err;
    int count = 0, stop;

    while (words[parser.count])
        parser.count++;
    while ((stop = flags_parse(&parser, &err)) == FLAGS_OPERAND) {
        words[count++] = (char *)parser.word;
        if (arity.takes_command && count == arity.least)
            break;
    }
    if (stop == FLAGS_HELP)
        return show_help(verb);
    if (stop < 0 || stop == FLAGS_UNKNOWN)
        return stop < 0 ? verb_refuse("%s", err.message) : refuse_flag(verb, &parser);

    memmove(words + count, parser.words, (parser.count + 1) * sizeof *words);
    count += (int)parser.count;
    if (count < arity.least)
        return verb_refuse("\"%s\" needs %s", verb->name, verb->operands);
    if (count > arity.most)
        return verb_refuse("\"%s\" has no use for \"%s\"", verb->name, words[arity.most]);
    return verb->run(words);
}

int verb_invoke(const struct verb *verb, char **words)
{
    running = verb;

    int status = verb->operands ? parse_and_run(verb, words) : verb->run(words);
    return status < 0 ? verb_report_failure() : status;
}
