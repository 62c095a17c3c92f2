/* One-line messages on stderr, for programs. The library never logs. */
#pragma once

#include "base/error.h"

enum log_level {
    LOG_OFF,
    LOG_ERROR,
    LOG_WARNING,
    LOG_INFO,
    LOG_DEBUG, /* these lines carry the monotonic clock, in nanoseconds */
};

/* `program` starts every line. */
void log_init(const char *program, enum log_level level);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

/* The message, then the hint if there is one. */
void log_failure(const struct error *err);

#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
