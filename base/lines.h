/* Parses text files that people edit, which may have a byte order mark, any kind of line ending,
 * and stray whitespace. */
#pragma once

#include "base/error.h"

/* Returns a NUL-terminated copy for lines_next to split. Returns NULL if `text` has a NUL byte. */
char *lines_copy(const char *text, size_t size, struct error *err);

/* Splits the next line off `*text`, and returns it trimmed. After the last line, `*text` is
 * NULL. */
char *lines_next(char **text);

/* Returns the size in bytes of the space or tab at `text`, or 0 if there is none. A no-break space
 * counts too, because pasted text often has them. */
size_t lines_blank_width(const char *text);

char *lines_trim(char *text);

/* Removes the comment from a line. A comment starts with a '#' that begins a word. */
void lines_cut_comment(char *text);
