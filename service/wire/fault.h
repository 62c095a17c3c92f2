/* The ways in which the service refuses a call. */
#pragma once

#include "base/json.h"

/* A fault is the code of a `struct error`. Faults are numbered above all errno values. */
enum fault {
    FAULT_INVALID = 1000,
    FAULT_UNAUTHORIZED,
    FAULT_FORBIDDEN,
    FAULT_NOT_FOUND,
    FAULT_METHOD,
    FAULT_TOO_SLOW,
    FAULT_CONFLICT,
    FAULT_TOO_LARGE,
    FAULT_QUOTA,
    FAULT_INTERNAL,
    FAULT_UNSUPPORTED,
    FAULT_GUEST,
    FAULT_HOST_FULL,
    FAULT_NOT_READY,
    FAULT_LOST,
    FAULT_STORE,
    FAULT_UNREACHABLE,
    /* Only the metrics and the audit log use this one. The client has disconnected, or the front
     * has refused its request. */
    FAULT_CUT_OFF,
    FAULT_END
};

#define fault_no_memory(err) error_set(err, FAULT_HOST_FULL, "out of memory")
#define fault_no_sandbox(err) error_set(err, FAULT_NOT_FOUND, "there is no such sandbox")

/* These return a fault's name in the API and its HTTP status. A code that is not a fault counts as
 * FAULT_INTERNAL. */
const char *fault_name(int code);
int fault_status(int code);

/* Translates an errno value from the library into a fault. Set `in_guest` if the value came from
 * the guest. A code that is a fault already is returned unchanged. */
int fault_for(int code, bool in_guest);

/* Returns the error as the API's Error object. */
json_t *fault_describe(const struct error *err);
