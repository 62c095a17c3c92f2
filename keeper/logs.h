/* Keeps the latest output of the guest's console, the VMM and the gateway, in bounded files. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

/* A log is two files: the one being written, and the one before. */
#define CONSOLE_LOG_PART_SIZE (128 * KIB)
#define EGRESS_LOG_PART_SIZE (512 * KIB)

enum log_kind {
    LOG_OF_CONSOLE,
    LOG_OF_VMM,     /* goes into the console's files */
    LOG_OF_GATEWAY, /* the interceptor writes to it too */
    LOG_KIND_COUNT,
};

struct log_file {
    const char *name, *old_name;
    size_t size, size_max;
    int fd;
};

struct log_source {
    struct logs *logs;
    struct log_file *file;
    struct watch pipe;
    char line[200];
    size_t length;
    char notable[200]; /* the latest line that could explain why the program ended */
};

struct logs {
    struct loop *loop;
    int folder;          /* borrowed */
    struct alarm resume; /* rings when the pipes are to be read again */
    struct log_file console, egress;
    struct log_source sources[LOG_KIND_COUNT];
};

void logs_init(struct logs *logs, int folder, struct loop *loop);

/* Makes the pipe for a log, and returns the end that the program writes to. */
int logs_open_pipe(struct logs *logs, enum log_kind kind, struct error *err);

/* Works like logs_open_pipe, but if the log has a pipe, this opens that one for a second writer. */
int logs_share_pipe(struct logs *logs, enum log_kind kind, struct error *err);

/* Reads what is waiting in the pipe now, without the usual pause between reads. */
void logs_drain(struct logs *logs, enum log_kind kind);

/* Adds a line of the keeper's own to the egress log. */
void logs_add_notice(struct logs *logs, const char *text);
