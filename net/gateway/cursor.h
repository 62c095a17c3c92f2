/* Reads bytes from the front of a buffer, and never past its end. */
#pragma once

#include <stdbool.h>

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
