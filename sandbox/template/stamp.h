/* A bake fits only the CPU and the programs that made it. Its stamp names them. */
#pragma once

#include "base/error.h"

struct stamp {
    char text[384];
};

/* The stamp that a bake made now would get. */
int stamp_make(struct stamp *stamp, struct error *err);
