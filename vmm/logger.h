/* The log in Firecracker's form: "TIME [ID:THREAD:LEVEL:FILE:LINE] TEXT". The level and the origin
 * are there only if they are asked for. */
#pragma once

#include "base/json.h"

/* As Firecracker, the log has this form from the start, and goes to stdout. Otherwise it has once
 * anything but its level is set. `instance` is borrowed. */
void logger_init(const char *instance, bool as_firecracker);

/* Takes the body of PUT /logger. What that leaves out stays, but for the level. */
int logger_configure(json_t *settings, struct error *err);

int logger_check_level(const char *name, struct error *err);
bool logger_is_on(void);
/* True unless the log goes to stderr. */
bool logger_is_elsewhere(void);

/* How many lines found no room since the last call. */
uint64_t logger_take_missed(void);
