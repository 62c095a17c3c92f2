/* The ways in which the service refuses a call. */
#pragma once

#include "base/json.h"

/* Codes of a `struct error`. They lie above errno's. */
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
    FAULT_CUT_OFF, /* only for the records: the client has gone, or the front has refused it */
    FAULT_END
};

#define fault_no_memory(err) error_set(err, FAULT_HOST_FULL, "out of memory")
#define fault_no_sandbox(err) error_set(err, FAULT_NOT_FOUND, "there is no such sandbox")

/* Any other code counts as FAULT_INTERNAL. */
const char *fault_name(int code);
int fault_status(int code);

/* What an errno value of the library means to a client, or with `in_guest` one of the guest's. A
 * fault stays as it is. */
int fault_for(int code, bool in_guest);

/* An Error of the API. */
json_t *fault_describe(const struct error *err);
