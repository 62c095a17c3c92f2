/* Parses JSON that comes from a file. Parsed values can take 70 times as much memory as their text,
 * so a limit on the file's size alone is a poor limit on memory. */
#pragma once

#include "base/json.h"

#define DOCUMENT_VALUES_MAX 65536

/* Works like json_parse, but first counts the values, and refuses more than DOCUMENT_VALUES_MAX. */
json_t *document_parse(const void *text, size_t size, struct error *err);
