/* Keeps the latest output of the guest's console and of the VMM, in two files of bounded size. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

#define CONSOLE_LOG_PART_SIZE (128 * KIB)

struct log_source {
    struct console_log *log;
    struct watch pipe;
    char line[200];
    size_t length;
    char notable[200]; /* the latest line that would explain an ending */
};

struct console_log {
    struct loop *loop;
    int folder; /* borrowed */
    int file;
    size_t size;
    int64_t rest_until; /* NEVER while it is listening */
    struct log_source console, vmm;
};

/* Fills `writers` with the VMM's stdout and stderr. */
int console_log_open(struct console_log *log, int folder, struct loop *loop, int writers[2],
                     struct error *err);

/* After each read the log rests, so a guest that floods its console slows only itself.
 * Call this at `rest_until`. */
void console_log_wake(struct console_log *log);

/* Reads what a VMM that has ended left behind. */
void console_log_drain(struct console_log *log);
