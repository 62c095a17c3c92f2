/* Makes JSON strings from bytes that may not be valid UTF-8. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Replaces each invalid byte with U+FFFD. Sets `*exact` to false if it replaced any. */
json_t *utf8_from_bytes(const char *data, size_t size, bool *exact);
json_t *utf8_string(const char *text);

/* Returns how many bytes at the end of `data` could be the start of an incomplete character. */
size_t utf8_unfinished(const char *data, size_t size);
