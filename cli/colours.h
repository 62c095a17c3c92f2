/* Makes a guest's output safe for a terminal (ECMA-48). Printable UTF-8, tab, CR, LF and backspace
 * pass, and so do the sequences that set colours and styles. Other controls and sequences are
 * dropped, and bytes that are not UTF-8 become '?'. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* A sequence with more bytes of parameters is dropped. */
#define COLOUR_PARAMETERS_MAX 64
/* The output can be this much longer than the input, because it can complete a character or a
 * sequence that earlier input began. */
#define COLOURS_SLACK (COLOUR_PARAMETERS_MAX + 8)

/* The filter's state for one stream. Initialize it to zero. */
struct colours {
    enum {
        COLOURS_TEXT,
        COLOURS_ESCAPE,
        COLOURS_INTERMEDIATE,
        COLOURS_SEQUENCE,
        COLOURS_STRING, /* inside a control string, such as OSC or DCS */
    } state;
    uint8_t character[4];
    size_t character_size;
    char parameters[COLOUR_PARAMETERS_MAX + 1];
    size_t parameter_size;
    bool is_styled; /* the last sequence that passed was not a reset */
};

/* Filters `data` into `out`, and returns the size of the result. The result holds only whole
 * characters and sequences. */
size_t colours_filter(struct colours *colours, const uint8_t *data, size_t size, char *out);

/* Writes the bytes that must follow the last output to restore the terminal's default colours, and
 * returns their size. */
size_t colours_finish(struct colours *colours, char out[COLOURS_SLACK]);
