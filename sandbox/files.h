/* What the service needs of a guest's files beyond the public API. */
#pragma once

#include "sandbox/dayfly.h"

/* Gets the size that the guest reports for the open file, whose bytes may be more or fewer. */
typedef int file_size_fn(void *context, uint64_t size);

/* As dayfly_read_file, but `note_size` is called before the first bytes, unless it is NULL. */
int files_read(dayfly_sandbox *sandbox, const char *path, file_size_fn *note_size,
               dayfly_data_fn *take, void *context);
