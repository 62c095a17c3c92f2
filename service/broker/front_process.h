/* The privileged side's hold on dayfly-front. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Starts it in a jail, on `listener`. Returns the socket on which it sends a link for each call.
 * Either text may be empty. It dies with the calling thread, and is the caller's to reap. */
int front_start(int listener, const char *public_url, const char *preview_authority, pid_t *pid,
                struct error *err);

/* Returns the link of the next call, or -1. Closes `*calls` once the front has ended. */
int front_take_call(int *calls);
