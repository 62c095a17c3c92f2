#include "net/interceptor/mask.h"

#include <ctype.h>
#include <string.h>

static bool is_in_token(uint8_t byte)
{
    return isalnum(byte) || (byte && strchr("-._~+/=%\\", byte));
}

/* Adds `text` with the bytes that `is_escaped` chooses escaped, unless it chooses none. If that is
 * NULL, this adds the text as it is. */
static void add_form(struct mask *mask, const char *text, bool (*is_escaped)(uint8_t byte),
                     bool as_hex)
{
    size_t start = mask->texts.size;

    for (const uint8_t *byte = (const uint8_t *)text; *byte; byte++) {
        if (is_escaped && is_escaped(*byte))
            buffer_print(&mask->texts, as_hex ? "%%%02X" : "\\%c", *byte);
        else
            buffer_add(&mask->texts, byte, 1);
        mask->has_odd_bytes |= !is_in_token(*byte);
    }
    mask->longest = MAX(mask->longest, mask->texts.size - start);
    if (is_escaped && mask->texts.size - start == strlen(text))
        mask->texts.size = start;
    else
        buffer_add(&mask->texts, "", 1);
}

static bool json_escapes(uint8_t byte)
{
    return byte == '"' || byte == '\\';
}

static bool json_may_escape(uint8_t byte)
{
    return json_escapes(byte) || byte == '/';
}

static bool url_escapes(uint8_t byte)
{
    return !isalnum(byte) && !strchr("-._~", byte);
}

static bool path_escapes(uint8_t byte)
{
    return url_escapes(byte) && byte != '/';
}

void mask_add(struct mask *mask, const char *text)
{
    add_form(mask, text, NULL, false);
    add_form(mask, text, json_escapes, false);
    add_form(mask, text, json_may_escape, false);
    add_form(mask, text, url_escapes, true);
    add_form(mask, text, path_escapes, true);
}

/* Appends the first `passed` bytes to `out`, with each secret that starts in them hidden. Returns
 * how far the last of those reaches beyond them. */
static size_t hide(const struct mask *mask, const uint8_t *data, size_t size, size_t passed,
                   struct buffer *out)
{
    size_t start = out->size, reach = passed;

    buffer_add(out, data, passed);
    for (size_t at = 0, length; passed > 0 && at < mask->texts.size; at += length + 1) {
        const char *text = (const char *)mask->texts.data + at;

        length = strlen(text);
        for (const uint8_t *found = data;
             (found = memmem(found, size - (size_t)(found - data), text, length)) &&
             found < data + passed;
             found++) {
            size_t offset = (size_t)(found - data);

            memset(out->data + start + offset, '*', MIN(length, passed - offset));
            reach = MAX(reach, offset + length);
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
