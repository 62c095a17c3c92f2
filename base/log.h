/* One-line messages on stderr, for programs. The library never logs. */
#pragma once

#include "base/error.h"

#define LOG_LINE_MAX 1024

enum log_level {
    LOG_OFF,
    LOG_ERROR,
    LOG_WARNING,
    LOG_INFO,
    LOG_DEBUG, /* these lines carry the monotonic clock, in nanoseconds */
};

struct log_origin {
    const char *file;
    int line;
};

#define LOG_HERE ((struct log_origin){__FILE__, __LINE__})

/* A function that receives log lines in place of stderr, once it is passed to log_divert. `text` is
 * one printable line, without the program's name. */
typedef void log_writer(enum log_level level, struct log_origin origin, const char *text);

/* Sets the name that starts every line, and the most detailed level that is logged. */
void log_init(const char *program, enum log_level level);
void log_divert(log_writer *writer);

void log_write(enum log_level level, struct log_origin origin, const char *format, ...)
    PRINTF_LIKE(3, 4);
void log_write_failure(struct log_origin origin, const struct error *err);

/* Logs an error's message, and then its hint if it has one. */
#define log_failure(err) log_write_failure(LOG_HERE, err)
#define log_error(...) log_write(LOG_ERROR, LOG_HERE, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, LOG_HERE, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, LOG_HERE, __VA_ARGS__)
#define log_debug(...) log_write(LOG_DEBUG, LOG_HERE, __VA_ARGS__)
