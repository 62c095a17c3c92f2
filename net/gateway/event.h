/* Writes the egress log, which is the stdout of the gateway and of the interceptor. */
#pragma once

#include <stdint.h>

/* One line of the egress log. Fields that are NULL, empty or 0 are omitted. */
struct event {
    const char *kind;   /* "lookup", "connect", "close", "request" or "notice" */
    const char *denial; /* why it was denied; NULL if it was allowed */
    const char *protocol;
    const char *name;
    uint32_t address;
    uint16_t port;
    uint64_t sent, received;
    const char *remark; /* why something that was allowed failed */
    const char *secret, *method, *path;
};

void gateway_log(const struct event *event);
