/* Reads and follows a sandbox's egress log. Its lines are not trusted, because the guest may have
 * compromised the gateway that wrote them. */
#pragma once

#include "sandbox/api.h"

#define EVENT_LINE_MAX (2 * KIB)

struct event_reader {
    dayfly_event_fn *report;
    void *context;
    char line[EVENT_LINE_MAX];
    size_t length;
};

/* Parses the log's next bytes, which may end in the middle of a line. Fails only if the callback
 * returns non-zero. */
int events_take(void *context, const char *data, size_t size, struct error *err);
