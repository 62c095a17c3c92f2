/* Reads one of a keeper's logs, which is two files: the one being written, and the one before. */
#pragma once

#include "sandbox/sandbox.h"

typedef int log_tail_fn(void *context, const char *data, size_t size, struct error *err);

struct log_tail {
    const char *name, *old_name;
    bool follows; /* it goes on until the sandbox's keeper ends */
    log_tail_fn *take;
    void *context;
};

int log_tail_read(dayfly_sandbox *sandbox, const struct log_tail *tail, struct error *err);
