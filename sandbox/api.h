/* Helpers for the public functions: options, results, callbacks and progress messages. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "sandbox/dayfly.h"

/* Copies the caller's options, which may come from an older or a newer release and so differ in
 * size, into `ours`. `given` may be NULL. */
int api_read_options(void *ours, size_t size, const void *given, struct error *err);

/* Checks the size of a caller's result, which may be NULL, before the work begins. */
int api_check_result(const void *result, struct error *err);

/* Copies as much of our result as fits into the caller's struct, which may be NULL. */
void api_write_result(void *result, const void *ours, size_t size);

/* Returns zeroed memory for a handle, or NULL after setting the thread's error. */
void *api_allocate(size_t size);

/* Fails if `flags` has a bit that `known` lacks. */
int api_check_flags(uint64_t flags, uint64_t known, struct error *err);

/* Fails unless each string of the list, which may be NULL, is NAME=VALUE. */
int api_check_variables(const char *const *list, const char *noun, struct error *err);

/* Fails with ECANCELED if `answer`, which a caller's callback returned, is not zero. */
int api_check_callback(int answer, struct error *err);

struct progress {
    dayfly_progress_fn *report; /* may be NULL */
    void *context;
};

void progress_say(const struct progress *progress, const char *format, ...) PRINTF_LIKE(2, 3);

/* Splits a program's output into lines, and reports each as progress. The last line stays in
 * `line`. */
struct progress_lines {
    const struct progress *progress;
    char line[256];
    size_t length;
};

/* A dayfly_data_fn, whose context is a `struct progress_lines`. */
int progress_take(void *context, const void *data, size_t size);
