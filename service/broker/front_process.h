/* Starts dayfly-front and receives its calls, on the privileged side. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Starts the front in a jail, to accept clients on `listener`. Returns the socket on which it sends
 * a link for each call. It gets its part of the settings. The front dies with the
 * calling thread, and the caller must reap it. */
int front_start(int listener, pid_t *pid, struct error *err);

/* Returns the link of the next call, or -1. Closes `*calls` once the front has ended. */
int front_take_call(int *calls);
