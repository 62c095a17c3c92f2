#include "base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

static const char *program_name = "dayfly";
static enum log_level threshold = LOG_INFO;
static log_writer *diversion;

void log_init(const char *program, enum log_level level)
{
    program_name = program;
    threshold = level;
}

void log_divert(log_writer *writer)
{
    diversion = writer;
}

/* Each line goes out in one write, so that lines from several threads never mix. */
static void emit(enum log_level level, struct log_origin origin, char *line)
{
    size_t length = strlen(line);

    text_make_printable(line, length);
    if (diversion) {
        diversion(level, origin, line);
    } else {
        line[length] = '\n';
        io_write(STDERR_FILENO, line, length + 1);
    }
}

void log_write(enum log_level level, struct log_origin origin, const char *format, ...)
{
    char line[LOG_LINE_MAX] = "";
    va_list args;

    if (level > threshold)
        return;
    if (!diversion)
        text_format(line, sizeof line, "%s: ", program_name);
    if (level == LOG_DEBUG)
        text_append(line, sizeof line, "[%" PRId64 "] ", clock_now());

    size_t used = strlen(line);
    va_start(args, format);
    vsnprintf(line + used, sizeof line - used, format, args);
    va_end(args);
    emit(level, origin, line);
}

void log_write_failure(struct log_origin origin, const struct error *err)
{
    char line[LOG_LINE_MAX];

    log_write(LOG_ERROR, origin, "%s", err->message);
    if (err->hint[0] && threshold >= LOG_ERROR) {
        text_format(line, sizeof line, "hint: %s", err->hint);
        emit(LOG_ERROR, origin, line);
    }
}
