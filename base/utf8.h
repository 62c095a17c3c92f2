/* Makes JSON strings from bytes that may not be valid UTF-8. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Replaces each invalid byte with U+FFFD. Sets `*exact` to false if it replaced any. */
json_t *utf8_from_bytes(const char *data, size_t size, bool *exact);
json_t *utf8_string(const char *text);

/* Adds the bytes to the object as text, and also in base64 under `exact_key` if they are not valid
 * UTF-8. Returns false if there is no memory. */
bool utf8_add_bytes(json_t *object, const char *key, const char *exact_key, const char *data,
                    size_t size);

/* A file's name may be any bytes, and a client must be able to send back the name that it was
 * given. So in a name or a path, a byte that is not UTF-8 stands as the private-use character
 * U+10FE00 plus that byte. A name that has such a character itself gets each byte of it escaped. */
json_t *utf8_escape(const char *bytes);
/* Undoes utf8_escape, in place. */
void utf8_unescape(char *text);

#define UTF8_ESCAPED_SIZE(bytes) (UINT64_C(4) * (bytes))

/* Returns how many bytes at the end of `data` could be the start of an incomplete character. */
size_t utf8_unfinished(const char *data, size_t size);
