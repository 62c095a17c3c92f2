#pragma once

#include "base/error.h"

/* Returns a socket that receives each packet that this namespace's rules log. Packets arrive
 * without batching, and with their connection's byte counts. */
int packet_log_open(struct error *err);
