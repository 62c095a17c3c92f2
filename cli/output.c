#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "cli/cli.h"

bool wants_json;
const struct flag json_flags[] = {{"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"}, {0}};

static char heading[256];
static json_t *items;

void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(value);
}

int print_json_line(json_t *value)
{
    AUTO_JSON *owned = value;

    return json_dumpf(owned, stdout, JSON_ENSURE_ASCII) < 0 || putchar('\n') < 0 ||
           fflush(stdout) != 0;
}

struct printable printable(const char *text)
{
    struct printable copy;

    text_copy(copy.text, sizeof copy.text, text);
    text_make_printable(copy.text, strlen(copy.text));
    return copy;
}

json_t *json_from_guest(const char *text)
{
    return json_string(text) ?: json_string(printable(text).text);
}

void listing_begin(const char *heading_format, ...)
{
    va_list args;

    va_start(args, heading_format);
    vsnprintf(heading, sizeof heading, heading_format, args);
    va_end(args);
}

int listing_add_row(const char *format, ...)
{
    va_list args;

    fputs(heading, stdout);
    heading[0] = '\0';
    va_start(args, format);
    int result = vprintf(format, args);
    va_end(args);
    return result < 0;
}

int listing_add_json(json_t *item)
{
    items = items ?: json_array();
    return json_array_append_new(items, item);
}

int listing_end(int result)
{
    TRY(result);
    if (wants_json)
        print_json(items ?: json_array());
    else
        fputs(heading, stdout);
    return EXIT_SUCCESS;
}

struct brief brief_bytes(uint64_t bytes)
{
    int power = (bytes >= MIB) + (bytes >= GIB);
    uint64_t unit = KIB << 10 * power;
    struct brief brief;

    text_format(brief.text, sizeof brief.text, "%.*f%c", bytes % unit != 0 && unit > KIB,
                (double)bytes / (double)unit, "KMG"[power]);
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
