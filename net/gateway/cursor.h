/* Reads bytes from the front of a buffer, and never past its end. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

/* Once a read has overrun the buffer, every later read returns an empty cursor. */
struct cursor {
    const uint8_t *at;
    size_t left;
    bool overrun;
};

static inline struct cursor take(struct cursor *cursor, size_t size)
{
    struct cursor taken = {cursor->at, size};

    if (cursor->overrun || size > cursor->left) {
        *cursor = (struct cursor){cursor->at, 0, true};
        return *cursor;
    }
    cursor->at += size;
    cursor->left -= size;
    return taken;
}

/* Takes a big-endian number of `width` bytes. */
static inline size_t take_number(struct cursor *cursor, size_t width)
{
    struct cursor bytes = take(cursor, width);
    size_t number = 0;

    for (size_t i = 0; i < bytes.left; i++)
        number = number << 8 | bytes.at[i];
    return number;
}

/* These two ignore the case of letters. */
static inline bool cursor_equals(struct cursor text, const char *word)
{
    return text.left == strlen(word) && strncasecmp((const char *)text.at, word, text.left) == 0;
}

static inline bool cursor_contains(struct cursor text, const char *word)
{
    for (size_t length = strlen(word); text.left >= length; take(&text, 1)) {
        if (cursor_equals((struct cursor){text.at, length}, word))
            return true;
    }
    return false;
}
