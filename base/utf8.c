#include "base/utf8.h"

#include <string.h>

#include "base/text.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* Returns the length of a character that starts with this byte, or 0 if none can. */
static size_t length_from(unsigned char first)
{
    return first < 0x80   ? 1
           : first < 0xc2 ? 0
           : first < 0xe0 ? 2
           : first < 0xf0 ? 3
           : first < 0xf5 ? 4
                          : 0;
}

/* Returns the length of the character at `data`, or 0 if it is invalid or incomplete. The range of
 * the second byte rules out overlong forms, surrogates and code points past U+10FFFF. */
static size_t whole_length(const unsigned char *data, size_t size)
{
    size_t length = length_from(data[0]);
    unsigned low = data[0] == 0xe0 ? 0xa0 : data[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = data[0] == 0xed ? 0x9f : data[0] == 0xf4 ? 0x8f : 0xbf;

    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (i == size || data[i] < low || data[i] > high)
            return 0;
    }
    return length;
}

json_t *utf8_from_bytes(const char *data, size_t size, bool *exact)
{
    json_t *string = json_stringn(size ? data : "", size);

    *exact = string != NULL;
    if (string)
        return string;

    AUTO_FREE char *repaired = malloc(strlen(REPLACEMENT) * size + 1);
    char *out = repaired;
    for (size_t at = 0; repaired && at < size;) {
        size_t length = whole_length((const unsigned char *)data + at, size - at);

        out = length ? mempcpy(out, data + at, length) : stpcpy(out, REPLACEMENT);
        at += MAX(length, 1);
    }
    return json_stringn(repaired, (size_t)(out - repaired));
}

bool utf8_add_bytes(json_t *object, const char *key, const char *exact_key, const char *data,
                    size_t size)
{
    bool exact;

    if (json_object_set_new(object, key, utf8_from_bytes(data, size, &exact)) < 0)
        return false;
    if (exact)
        return true;

    AUTO_FREE char *text = malloc(BASE64_SIZE(size));
    if (text)
        text_base64(text, data, size);
    return json_object_set_new(object, exact_key, json_string_nocheck(text)) == 0;
}

json_t *utf8_string(const char *text)
{
    return utf8_from_bytes(text, strlen(text), &(bool){false});
}

/* Returns true if the text starts with one of U+10FE80 to U+10FEFF. */
static bool is_escape(const unsigned char *at)
{
    return at[0] == 0xf4 && at[1] == 0x8f && (at[2] & 0xfe) == 0xba && (at[3] & 0xc0) == 0x80;
}

json_t *utf8_escape(const char *bytes)
{
    const unsigned char *at = (const unsigned char *)bytes, *end = at + strlen(bytes);
    AUTO_FREE unsigned char *text = malloc(UTF8_ESCAPED_SIZE(strlen(bytes)) + 1);
    unsigned char *out = text;

    for (size_t length; text && at < end; at += MAX(length, 1)) {
        unsigned char escape[] = {0xf4, 0x8f, 0xb8 | *at >> 6, 0x80 | (*at & 0x3f)};

        length = is_escape(at) ? 0 : whole_length(at, (size_t)(end - at));
        out = length ? mempcpy(out, at, length) : mempcpy(out, escape, sizeof escape);
    }
    return json_stringn((char *)text, (size_t)(out - text));
}

void utf8_unescape(char *text)
{
    const unsigned char *at = (unsigned char *)text;

    for (size_t length; *at; at += length) {
        length = is_escape(at) ? 4 : 1;
        *text++ = (char)(length > 1 ? at[2] << 6 | (at[3] & 0x3f) : *at);
    }
    *text = '\0';
}

size_t utf8_unfinished(const char *data, size_t size)
{
    for (size_t back = 1; back <= MIN(size, 3); back++) {
        unsigned char byte = (unsigned char)data[size - back];

        if ((byte & 0xc0) != 0x80)
            return length_from(byte) > back ? back : 0;
    }
    return 0;
}
