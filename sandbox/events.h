/* Reads the lines of an egress log. The gateway wrote them, and may have fallen to its guest. */
#pragma once

#include "sandbox/api.h"

#define EVENT_LINE_MAX (2 * KIB)

struct event_reader {
    dayfly_event_fn *report;
    void *context;
    char line[EVENT_LINE_MAX];
    size_t length;
};

/* Takes the log's next bytes, cut anywhere. Fails only if the callback stops it. */
int events_take(struct event_reader *reader, const char *data, size_t size, struct error *err);
