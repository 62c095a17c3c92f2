/* Bytes that should be UTF-8, as JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Each byte that is no part of a character becomes U+FFFD, and `*exact` false. */
json_t *utf8_from_bytes(const char *data, size_t size, bool *exact);
json_t *utf8_string(const char *text);

/* How many bytes at the end could be the start of a character. */
size_t utf8_unfinished(const char *data, size_t size);
