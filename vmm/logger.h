/* The log in Firecracker's form: "TIME [ID:THREAD:LEVEL:FILE:LINE] TEXT". The level and the origin
 * are there only if they are asked for. */
#pragma once

#include "base/json.h"

/* The log goes to `fd`, stdout or stderr, until it is given a path. `instance` is borrowed. */
void logger_init(const char *instance, int fd);

/* Takes the body of PUT /logger. What that leaves out stays, but for the level. */
int logger_configure(json_t *settings, struct error *err);

int logger_check_level(const char *name, struct error *err);

/* True unless the log goes to stderr. */
bool logger_is_elsewhere(void);

/* How many lines found no room since the last call. */
uint64_t logger_take_missed(void);
