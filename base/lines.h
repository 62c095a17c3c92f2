/* Files of lines that people type: with a BOM, any line ending, and stray blanks. */
#pragma once

#include "base/error.h"

/* A copy that ends in a NUL, for lines_next to cut up. NULL if it is not text. */
char *lines_copy(const char *text, size_t size, struct error *err);

/* Cuts off one line, trimmed. `*text` is NULL after the last. */
char *lines_next(char **text);

/* The width of the blank at `text`, or 0. A no-break space comes with text that was pasted. */
size_t lines_blank_width(const char *text);

char *lines_trim(char *text);

/* A comment starts with a '#' that begins a word. */
void lines_cut_comment(char *text);
