/* Replaces secrets in a stream with as many asterisks.
 *
 * A secret may be split between two pieces, so the end of a piece is held back. How much is held
 * must not depend on whether it matches: a guest that has its guesses echoed would learn the secret
 * byte by byte. So the mask holds the piece's last word, whatever it is. */
#pragma once

#include <stdbool.h>

#include "net/interceptor/buffer.h"

/* A zeroed mask hides nothing. */
struct mask {
    struct buffer texts; /* each ends with a NUL */
    size_t longest;
    bool has_odd_bytes; /* a text is not like a token, so only a control character ends a word */
    struct buffer held;
    size_t covered; /* how many of the held bytes are the end of a secret */
};

/* Hides an ASCII text, also if JSON or a URL has escaped its punctuation. */
void mask_add(struct mask *mask, const char *text);

/* Appends to `out` what may pass. After a piece that `is_last`, nothing is held. */
void mask_pass(struct mask *mask, const uint8_t *data, size_t size, bool is_last,
               struct buffer *out);

/* Hides the secrets in a message that is whole and no part of the stream. */
void mask_whole(const struct mask *mask, const uint8_t *data, size_t size, struct buffer *out);

void mask_free(struct mask *mask);
