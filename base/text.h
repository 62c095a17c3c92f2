/* Strings in buffers of fixed size. Every result ends in a NUL. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* Each returns false if the text had to be truncated. */
bool text_copy(char *buffer, size_t size, const char *text);
bool text_format(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);
bool text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3, 4);

/* Replaces control characters and bytes that are not UTF-8 with '?'. */
void text_make_printable(char *text, size_t length);
/* True if `text` is UTF-8 without control characters, and has at most `max` bytes. */
bool text_is_printable(const char *text, size_t max);

/* Returns a copy of a path for the caller to free, or NULL. It is in C's quotes and escapes, as git
 * writes them, if it is not printable, ends in a space, or has a quote, a backslash or any of
 * `odd`. */
char *text_quote(const char *text, const char *odd);

/* Returns the part of `text` after `prefix`, or NULL if `text` does not start with `prefix`. */
const char *text_after(const char *text, const char *prefix);

/* Parses a decimal number. Returns false if the text is empty, has anything but digits, or is
 * greater than `max`. */
bool text_to_number(const char *text, uint64_t max, uint64_t *value);

/* Reads a size such as "512", "512M", "2G" or "1.5 GiB". A bare number is in MiB. */
bool text_to_mib(const char *text, uint64_t *mib);

/* Reads a signal's name, such as "TERM" or "sigterm", or its number. */
bool text_to_signal(const char *text, int *number);

/* Decodes a part of a URL in place, with "+" as a space. Returns false if the result has a NUL. */
bool text_percent_decode(char *text);

/* True if `text` is an http:// or https:// URL. */
bool text_is_web_url(const char *text);

/* True if `text` is 1 to `max` letters, digits and characters of `extra`. */
bool text_is_name(const char *text, size_t max, const char *extra);

/* Parses a MAC address: six pairs of hexadecimal digits, separated by colons. */
bool text_to_mac(const char *text, uint8_t mac[6]);

#define BASE64_SIZE(bytes) (((bytes) + 2) / 3 * 4 + 1)
void text_base64(char *out, const void *data, size_t size);
