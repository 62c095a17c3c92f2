#pragma once

#include "base/error.h"

/* Resets each TCP connection that leads out of the guest. Those inside it go on. */
int connections_reset(struct error *err);
