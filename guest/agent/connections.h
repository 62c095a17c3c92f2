#pragma once

#include "base/error.h"

/* Resets each TCP connection that leads out of the guest. Connections within the guest are kept. */
int connections_reset(struct error *err);
