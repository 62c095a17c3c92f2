/* The root half of dayflyd. It has one thread, parses nothing, and forks a worker for each call. */
#pragma once

#include "base/error.h"

/* Starts the front on `listener`, and serves until SIGTERM or SIGINT. All its children end with it,
 * and no sandbox does. */
int broker_run(int listener, struct error *err);
