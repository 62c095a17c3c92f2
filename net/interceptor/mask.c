#include "net/interceptor/mask.h"

#include <ctype.h>
#include <string.h>

#include "net/gateway/cursor.h"

static bool is_in_token(uint8_t byte)
{
    return isalnum(byte) || (byte && strchr("-._~+/=%\\", byte));
}

void mask_add(struct mask *mask, const char *text)
{
    size_t longest = 0;

    for (const uint8_t *byte = (const uint8_t *)text; *byte; byte++) {
        longest += isalnum(*byte) ? 1 : strlen("\\u0000");
        mask->has_odd_bytes |= !is_in_token(*byte);
    }
    mask->longest = MAX(mask->longest, longest);
    buffer_add(&mask->texts, text, strlen(text) + 1);
}

/* Takes one character off `data`, if it is there as it is, or as JSON or a URL may escape it. */
static bool take_character(struct cursor *data, char wanted)
{
    static const char digits[] = "0123456789abcdef";
    char high = digits[(uint8_t)wanted >> 4], low = digits[wanted & 0xf];
    const char escapes[][7] = {{'%', high, low},
                               {'\\', 'u', '0', '0', high, low},
                               {'\\', wanted},
                               {(char)(wanted == ' ' ? '+' : wanted)}};

    for (size_t i = 0; !isalnum((uint8_t)wanted) && i < ARRAY_LEN(escapes); i++) {
        struct cursor rest = *data;

        if (cursor_equals(take(&rest, strlen(escapes[i])), escapes[i])) {
            *data = rest;
            return true;
        }
    }
    return data->left > 0 && *take(data, 1).at == (uint8_t)wanted;
}

/* Returns the length of the text's form at the start of `data`, or 0. A text that has an escape of
 * its own is found by the first comparison. */
static size_t match(const char *text, size_t length, struct cursor data)
{
    size_t size = data.left;

    if (size >= length && memcmp(data.at, text, length) == 0)
        return length;
    while (*text && take_character(&data, *text))
        text++;
    return *text ? 0 : size - data.left;
}

/* Appends the first `passed` bytes to `out`, with each secret that starts in them hidden. Returns
 * how far the last of those reaches beyond them. All forms of a text start with its first letters
 * and digits, so the search is for those. */
static size_t hide(const struct mask *mask, const uint8_t *data, size_t size, size_t passed,
                   struct buffer *out)
{
    size_t start = out->size, reach = passed;

    buffer_add(out, data, passed);
    for (size_t at = 0, length; at < mask->texts.size; at += length + 1) {
        const char *text = (const char *)mask->texts.data + at;
        size_t plain = 0;

        while (isalnum((uint8_t)text[plain]))
            plain++;
        length = strlen(text);
        for (size_t offset = 0; offset < passed; offset++) {
            const uint8_t *found = memmem(data + offset, size - offset, text, plain);

            if (!found || (offset = (size_t)(found - data)) >= passed)
                break;

            size_t matched = match(text, length, (struct cursor){found, size - offset});
            memset(out->data + start + offset, '*', MIN(matched, passed - offset));
            reach = MAX(reach, offset + matched);
        }
    }
    return reach - passed;
}

static size_t measure_last_word(const struct mask *mask)
{
    const struct buffer *held = &mask->held;
    size_t length = 0;

    for (; length + 1 < mask->longest && length < held->size; length++) {
        uint8_t byte = held->data[held->size - 1 - length];

        if (mask->has_odd_bytes ? byte < ' ' : !is_in_token(byte))
            break;
    }
    return length;
}

void mask_pass(struct mask *mask, const uint8_t *data, size_t size, bool is_last,
               struct buffer *out)
{
    struct buffer *held = &mask->held;

    buffer_add(held, data, size);

    size_t start = out->size, passed = held->size - (is_last ? 0 : measure_last_word(mask));
    size_t reach = hide(mask, held->data, held->size, passed, out);
    size_t covered = MIN(mask->covered, passed);
    if (covered > 0)
        memset(out->data + start, '*', covered);
    mask->covered = MAX(mask->covered - covered, reach);
    buffer_drop(held, passed);
}

void mask_whole(const struct mask *mask, const uint8_t *data, size_t size, struct buffer *out)
{
    hide(mask, data, size, size, out);
}

void mask_free(struct mask *mask)
{
    buffer_free(&mask->texts);
    buffer_free(&mask->held);
    *mask = (struct mask){0};
}
