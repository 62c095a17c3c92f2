/* A bake fits only the programs that made it, and only their CPU, microcode and host kernel, or
 * else its baseline. Its stamp names them. */
#pragma once

#include "base/error.h"
#include "snapshot/cpu_level.h"

struct stamp {
    char text[512];
};

/* The stamp that a bake made now would get. */
int stamp_make(struct stamp *stamp, enum cpu_level level, struct error *err);
