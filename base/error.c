#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* Messages can quote text from users and guests, and they end up on terminals and in logs, so this
 * replaces any control characters. */
PRINTF_LIKE(3, 0)
static void compose(struct error *err, const char *cause, const char *format, va_list args)
{
    char text[sizeof err->message];

    vsnprintf(text, sizeof text, format, args);
    if (cause)
        text_append(text, sizeof text, ": %s", cause);
    text_make_printable(text, strlen(text));
    text_copy(err->message, sizeof err->message, text);
}

void error_record(struct error *err, int code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, NULL, format, args);
    va_end(args);
    err->code = code;
    err->hint[0] = '\0';
}

void error_record_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    char buffer[128];
    va_list args;

    va_start(args, format);
    compose(err, strerror_r(code, buffer, sizeof buffer), format, args);
    va_end(args);
    err->code = code;
    err->hint[0] = '\0';
}

void error_record_context(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    compose(err, err->message, format, args);
    va_end(args);
}

void error_record_hint(struct error *err, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(err->hint, sizeof err->hint, format, args);
    va_end(args);
    text_make_printable(err->hint, strlen(err->hint));
}

struct error *last_error(void)
{
    static _Thread_local struct error error;

    return &error;
}
