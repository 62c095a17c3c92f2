/* Writes the log in Firecracker's format: "TIME [ID:THREAD:LEVEL:FILE:LINE] TEXT". The level and
 * the origin appear only if they are turned on. */
#pragma once

#include "base/json.h"

/* Sends the log to `fd`, which is stdout or stderr, until a path is set. Borrows `instance`. */
void logger_init(const char *instance, int fd);

/* Applies the body of PUT /logger. Omitted settings are kept, but the level returns to Info. */
int logger_configure(json_t *settings, struct error *err);

int logger_check_level(const char *name, struct error *err);

/* Returns true unless the log goes to stderr. */
bool logger_is_elsewhere(void);

/* Returns the number of lines that could not be written since the last call. */
uint64_t logger_take_missed(void);
