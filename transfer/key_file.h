/* The key that a bundle is encrypted with. The library only reads it, and passes it on to
 * dayfly-transfer. */
#pragma once

#include "base/error.h"

#define KEY_FILE_DIGITS 64
#define KEY_FILE_SIZE_MAX (4 * KIB)

/* A zeroed key means no encryption. */
struct bundle_key {
    char digits[KEY_FILE_DIGITS + 1]; /* hexadecimal, in lower case */
};

/* Parses a key file. The digits may be in either case, after a byte order mark, and with white
 * space anywhere. No error repeats any of the text. */
int key_file_parse(struct bundle_key *key, const void *text, size_t size, struct error *err);

/* Reads a key file. A NULL `path` gives a zeroed key. Every failure is EINVAL. */
int key_file_read(struct bundle_key *key, const char *path, struct error *err);
