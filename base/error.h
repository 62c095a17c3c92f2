/* A function that can fail returns -1 and says why in its `struct error`. */
#pragma once

#include "base/macros.h"

struct error {
    int code; /* an errno value, for callers that tell failures apart */
    char message[512];
    char hint[256]; /* what the user can do about it; may be empty */
};

#define TRY(call)       \
    do {                \
        if ((call) < 0) \
            return -1;  \
    } while (0)

/* Each of the next four macros evaluates to -1, so that a function can `return error_set(...)`. */

/* Records a new error, and clears the hint. */
#define error_set(err, code, ...) (error_record(err, code, __VA_ARGS__), -1)
/* Records a new error from errno, with the message "<text>: <strerror>". */
#define error_errno(err, ...) (error_record_errno(err, __VA_ARGS__), -1)
/* Puts "<text>: " before the message. */
#define error_wrap(err, ...) (error_record_context(err, __VA_ARGS__), -1)
/* Sets the hint. */
#define error_hint(err, ...) (error_record_hint(err, __VA_ARGS__), -1)

void error_record(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_record_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_context(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);
void error_record_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the calling thread's error. libdayfly reports its failures there, so a program that is
 * linked with the library can pass them on, or add context to them, as it does with its own
 * errors. */
struct error *last_error(void);
