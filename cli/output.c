#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cli.h"

int fail_with_library_error(void)
{
    struct error err;

    text_copy(err.message, sizeof err.message, dayfly_error_message());
    text_copy(err.hint, sizeof err.hint, dayfly_error_hint());
    log_failure(&err);
    return EXIT_DAYFLY;
}

int fail_with_usage(const struct verb *verb, const char *format, ...)
{
    struct error err;
    va_list args;

    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    error_record_hint(&err, "see \"dayfly %s%s--help\"", verb ? verb->name : "", verb ? " " : "");
    log_failure(&err);
    return EXIT_DAYFLY;
}

void print_progress(void *context, const char *line)
{
    (void)context;
    log_info("%s", line);
}

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(value);
}

struct brief brief_bytes(uint64_t bytes)
{
    uint64_t unit = bytes >= GIB ? GIB : bytes >= MIB ? MIB : KIB;
    struct brief brief;

    text_format(brief.text, sizeof brief.text, "%.*f%c", bytes % unit != 0 && unit > KIB,
                (double)bytes / (double)unit,
                unit == GIB   ? 'G'
                : unit == MIB ? 'M'
                              : 'K');
    return brief;
}

struct brief brief_seconds(uint64_t seconds)
{
    static const struct {
        uint64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct brief brief;
    size_t i = 0;

    while (units[i].seconds > MAX(seconds, 1))
        i++;
    text_format(brief.text, sizeof brief.text, "%" PRIu64 "%c", seconds / units[i].seconds,
                units[i].letter);
    if (i + 1 < ARRAY_LEN(units))
        text_append(brief.text, sizeof brief.text, "%02" PRIu64 "%c",
                    seconds % units[i].seconds / units[i + 1].seconds, units[i + 1].letter);
    return brief;
}

struct brief brief_date(uint64_t seconds_since_1970)
{
    time_t time = (time_t)seconds_since_1970;
    struct brief brief = {"?"};
    struct tm parts;

    if (gmtime_r(&time, &parts))
        strftime(brief.text, sizeof brief.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return brief;
}
