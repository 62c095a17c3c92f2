/* Makes a guest's output safe for a terminal (ECMA-48). Printable UTF-8, tab, CR, LF and backspace
 * pass, and so do the sequences that set colours and styles. Other controls and sequences are
 * dropped, and bytes that are not UTF-8 become '?'. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* A sequence with more bytes of parameters is dropped. */
#define COLOUR_PARAMETERS_MAX 64
/* A result can be this much longer than its input, for what earlier input had begun. */
#define COLOURS_SLACK (COLOUR_PARAMETERS_MAX + 8)

/* One for each stream. Start with a zeroed one. */
struct colours {
    enum {
        COLOURS_TEXT,
        COLOURS_ESCAPE,
        COLOURS_INTERMEDIATE,
        COLOURS_SEQUENCE,
        COLOURS_STRING, /* OSC, DCS and their kin */
    } state;
    uint8_t character[4];
    size_t character_size;
    char parameters[COLOUR_PARAMETERS_MAX + 1];
    size_t parameter_size;
    bool is_styled; /* the last sequence that passed was no reset */
};

/* Returns the size of the result, which holds only whole characters and sequences. */
size_t colours_filter(struct colours *colours, const uint8_t *data, size_t size, char *out);

/* Gives what must follow the last output, so that the terminal's own colours are back. */
size_t colours_finish(struct colours *colours, char out[COLOURS_SLACK]);
