#include "base/text.h"

#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/lines.h"

bool text_copy(char *buffer, size_t size, const char *text)
{
    size_t length = strnlen(text, size - 1);

    memcpy(buffer, text, length);
    buffer[length] = '\0';
    return text[length] == '\0';
}

PRINTF_LIKE(4, 0)
static bool format_at(char *buffer, size_t size, size_t at, const char *format, va_list args)
{
    int length = vsnprintf(buffer + at, size - at, format, args);

    return length >= 0 && (size_t)length < size - at;
}

bool text_format(char *buffer, size_t size, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    bool whole = format_at(buffer, size, 0, format, args);
    va_end(args);
    return whole;
}

bool text_append(char *buffer, size_t size, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    bool whole = format_at(buffer, size, strlen(buffer), format, args);
    va_end(args);
    return whole;
}

/* Returns the length of the printable UTF-8 character at `text`, or 0 if there is none. */
static size_t printable_length(const unsigned char *text, size_t available)
{
    static const uint32_t smallest[] = {0, 0, 0xa0, 0x800, 0x10000};

    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7f;

    size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (length < 2 || length > 4 || length > available)
        return 0;

    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3f);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= smallest[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

void text_make_printable(char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        size_t step = printable_length((unsigned char *)text + at, length - at);

        if (step == 0)
            text[at++] = '?';
        at += step;
    }
}

bool text_is_printable(const char *text, size_t max)
{
    AUTO_FREE char *copy = strndup(text, max);

    if (copy)
        text_make_printable(copy, strlen(copy));
    return copy && strcmp(copy, text) == 0;
}

char *text_quote(const char *text, const char *odd)
{
    static const char plain[] = "\"\\\t\n", escaped[] = "\"\\tn";
    size_t length = strlen(text);

    if (text_is_printable(text, length) && !strpbrk(text, plain) && !strpbrk(text, odd) &&
        !(length > 0 && text[length - 1] == ' '))
        return strdup(text);

    char *quoted = malloc(4 * length + sizeof "\"\""), *at = quoted;
    if (!quoted)
        return NULL;
    for (*at++ = '"'; *text; text++) {
        const char *special = strchr(plain, *text);

        if (special)
            at = mempcpy(at, (char[]){'\\', escaped[special - plain]}, 2);
        else if (*text < ' ' || *text > '~')
            at += snprintf(at, sizeof "\\377", "\\%03o", (uint8_t)*text);
        else
            *at++ = *text;
    }
    stpcpy(at, "\"");
    return quoted;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool text_to_number(const char *text, uint64_t max, uint64_t *value)
{
    uint64_t sum = 0;

    do {
        if (!is_digit(*text) || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, *text - '0', &sum) || sum > max)
            return false;
    } while (*++text);
    *value = sum;
    return true;
}

bool text_is_name(const char *text, size_t max, const char *extra)
{
    size_t length = 0;

    for (; text[length]; length++) {
        char c = text[length];
        bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');

        if (!letter && !is_digit(c) && !strchr(extra, c))
            return false;
    }
    return length > 0 && length <= max;
}

bool text_to_mac(const char *text, uint8_t mac[6])
{
    for (size_t i = 0; i < 6; i++, text += 3) {
        if (strspn(text, "0123456789abcdefABCDEF") != 2 || text[2] != (i < 5 ? ':' : '\0'))
            return false;
        mac[i] = (uint8_t)strtoul(text, NULL, 16);
    }
    return true;
}

void text_base64(char *out, const void *data, size_t size)
{
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    const uint8_t *bytes = data;

    for (size_t i = 0; i < size; i += 3) {
        size_t count = MIN(size - i, 3);
        uint32_t group = 0;

        for (size_t j = 0; j < count; j++)
            group |= (uint32_t)bytes[i + j] << (16 - 8 * j);
        for (size_t j = 0; j < 4; j++)
            *out++ = digits[j <= count ? group >> (18 - 6 * j) & 63 : 64];
    }
    *out = '\0';
}

bool text_to_mib(const char *text, uint64_t *mib)
{
    static const char *const units[] = {"", "M", "MB", "MiB", "G", "GB", "GiB"};
    uint64_t number = 0, divisor = 1;
    size_t whole = strspn(text, "0123456789");
    size_t length = whole + (text[whole] == '.' ? 1 + strspn(text + whole + 1, "0123456789") : 0);

    if (whole == 0 || length > 12)
        return false;
    for (size_t i = 0; i < length; i++) {
        number = i == whole ? number : number * 10 + (uint64_t)(text[i] - '0');
        divisor *= i > whole ? 10 : 1;
    }
    for (text += length; lines_blank_width(text);)
        text += lines_blank_width(text);
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        uint64_t scaled = number * (units[i][0] == 'G' ? KIB : 1);

        if (strcasecmp(text, units[i]) == 0) {
            *mib = scaled / divisor;
            return true;
        }
    }
    return false;
}

bool text_to_signal(const char *text, int *number)
{
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    uint64_t given = 0;

    text_to_number(text, NSIG - 1, &given);
    for (*number = 1; *number < NSIG; ++*number) {
        if ((uint64_t)*number == given ||
            (name[0] && strcasecmp(sigabbrev_np(*number) ?: "", name) == 0))
            return true;
    }
    return false;
}

bool text_is_web_url(const char *text)
{
    return strncasecmp(text, "http://", strlen("http://")) == 0 ||
           strncasecmp(text, "https://", strlen("https://")) == 0;
}

bool text_percent_decode(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtoul((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    *out = '\0';
    return text + strlen(text) == out;
}
