/* Serves the host's connections, each on a thread of its own. */
#pragma once

#include "base/error.h"

int server_start(struct error *err);
