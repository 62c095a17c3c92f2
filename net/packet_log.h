#pragma once

#include "base/error.h"

/* Returns a socket that gets each packet that this namespace's rules log, at once and with its
 * connection's byte counts. */
int packet_log_open(struct error *err);
