/* Caches a value that was computed from a file in one of the file's extended attributes. The cached
 * value, or note, is valid only until the file is written or copied. Some file systems do not store
 * it at all. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

#define NOTE_SIZE_MAX 128

bool note_read(int fd, const char *attribute, void *value, size_t size);
void note_write(int fd, const char *attribute, const void *value, size_t size);
