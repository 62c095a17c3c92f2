/* What has been worked out about a file, kept with it in an extended attribute. A note holds only
 * until the file is written or copied, and a file system may not keep it at all. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

#define NOTE_SIZE_MAX 128

bool note_read(int fd, const char *attribute, void *value, size_t size);
void note_write(int fd, const char *attribute, const void *value, size_t size);
