#include "cli/colours.h"

#include <string.h>

#include "base/text.h"

#define ESCAPE 0x1b
#define CANCEL 0x18
#define SUBSTITUTE 0x1a
#define DELETE 0x7f
/* In UTF-8, a C1 control is C1_LEAD followed by the control's own code. It is equivalent to ESC
 * followed by the character whose code is C1_OFFSET lower. */
#define C1_LEAD 0xc2
#define C1_END 0xa0
#define C1_OFFSET 0x40

static bool takes_a_colour(unsigned long code)
{
    return code == 38 || code == 48 || code == 58;
}

/* Code 8 hides text. Codes 10 to 20 select fonts, which survive a reset on the Linux console. */
static bool is_harmless(unsigned long code)
{
    return code <= 7 || code == 9 || (code >= 21 && code <= 59) || (code >= 90 && code <= 107);
}

static const char *next_parameter(const char *parameter)
{
    const char *separator = strchr(parameter, ';');

    return separator ? separator + 1 : NULL;
}

/* Checks the parameters of an SGR sequence. Codes 38, 48 and 58 are followed by 5 and a palette
 * index, or by 2 and three colour channels. Those count as separate parameters unless colons join
 * them to the code. */
static bool sets_only_styles(const char *parameters)
{
    bool awaits_kind = false;
    unsigned operands = 0;

    if (parameters[strspn(parameters, "0123456789:;")])
        return false;
    for (const char *at = parameters; at; at = next_parameter(at)) {
        char *end;
        unsigned long code = strtoul(at, &end, 10);

        if (awaits_kind && code != 5 && code != 2)
            return false;
        if (awaits_kind) {
            operands = code == 5 ? 1 : 3;
            awaits_kind = false;
        } else if (operands > 0) {
            operands--;
        } else if (is_harmless(code)) {
            awaits_kind = takes_a_colour(code) && *end != ':';
        } else {
            return false;
        }
    }
    return true;
}

static char *take_in_sequence(struct colours *colours, uint8_t byte, char *out)
{
    char *parameters = colours->parameters;

    if (byte < '@') {
        if (colours->parameter_size <= COLOUR_PARAMETERS_MAX)
            parameters[colours->parameter_size++] = (char)byte;
        return out;
    }
    colours->state = COLOURS_TEXT;
    if (byte != 'm' || colours->parameter_size > COLOUR_PARAMETERS_MAX)
        return out;
    parameters[colours->parameter_size] = '\0';
    if (!sets_only_styles(parameters))
        return out;
    colours->is_styled = parameters[strspn(parameters, "0")] != '\0';
    out = stpcpy(stpcpy(out, "\033["), parameters);
    *out = 'm';
    return out + 1;
}

static void take_after_escape(struct colours *colours, uint8_t byte)
{
    bool is_first = colours->state == COLOURS_ESCAPE;

    colours->parameter_size = 0;
    if (byte < '0')
        colours->state = COLOURS_INTERMEDIATE;
    else if (is_first && byte == '[')
        colours->state = COLOURS_SEQUENCE;
    else if (is_first && strchr("]PX^_", byte))
        colours->state = COLOURS_STRING;
    else
        colours->state = COLOURS_TEXT;
}

/* A newline also ends a sequence, so that an unterminated one cannot hide all later output. */
static char *take_control(struct colours *colours, uint8_t byte, char *out)
{
    if (byte == ESCAPE)
        colours->state = COLOURS_ESCAPE;
    else if (byte == '\n' || byte == '\a' || byte == CANCEL || byte == SUBSTITUTE)
        colours->state = COLOURS_TEXT;
    if (colours->state != COLOURS_STRING &&
        (byte == '\n' || byte == '\r' || byte == '\t' || byte == '\b'))
        *out++ = (char)byte;
    return out;
}

static char *take_ascii(struct colours *colours, uint8_t byte, char *out)
{
    if (byte < ' ' || byte == DELETE)
        return take_control(colours, byte, out);
    if (colours->state == COLOURS_SEQUENCE)
        return take_in_sequence(colours, byte, out);
    if (colours->state == COLOURS_TEXT)
        *out++ = (char)byte;
    else if (colours->state != COLOURS_STRING)
        take_after_escape(colours, byte);
    return out;
}

/* Processes the buffered non-ASCII bytes, whether or not they form a valid character. */
static char *take_character(struct colours *colours, char *out)
{
    const uint8_t *character = colours->character;
    size_t size = colours->character_size;

    colours->character_size = 0;
    if (size == 2 && character[0] == C1_LEAD && character[1] < C1_END) {
        colours->state = COLOURS_ESCAPE;
        return take_ascii(colours, character[1] - C1_OFFSET, out);
    }
    if (size == 0 || colours->state == COLOURS_STRING)
        return out;
    colours->state = COLOURS_TEXT;
    text_make_printable(memcpy(out, character, size), size);
    return out + size;
}

static size_t character_length(uint8_t lead)
{
    return lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 1;
}

size_t colours_filter(struct colours *colours, const uint8_t *data, size_t size, char *out)
{
    char *end = out;

    for (const uint8_t *at = data; at < data + size; at++) {
        if ((*at & 0xc0) != 0x80)
            end = take_character(colours, end);
        if (*at < 0x80) {
            end = take_ascii(colours, *at, end);
            continue;
        }
        colours->character[colours->character_size++] = *at;
        if (colours->character_size == character_length(colours->character[0]))
            end = take_character(colours, end);
    }
    return (size_t)(end - out);
}

size_t colours_finish(struct colours *colours, char out[COLOURS_SLACK])
{
    char *end = take_character(colours, out);

    if (colours->is_styled)
        end = stpcpy(end, "\033[0m");
    *colours = (struct colours){0};
    return (size_t)(end - out);
}
