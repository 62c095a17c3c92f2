/* JSON from a file. Parsed values can take 70 times the memory of their text, so a limit on the
 * file's size does not bound that well. */
#pragma once

#include "base/json.h"

#define DOCUMENT_VALUES_MAX 65536

/* As json_parse, but counts the values before it makes any. */
json_t *document_parse(const void *text, size_t size, struct error *err);
