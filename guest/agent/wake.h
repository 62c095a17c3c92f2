/* What makes a restored guest its own machine. */
#pragma once

#include "guest/channel.h"

/* Once, at boot. */
int wake_init(struct error *err);

/* Takes a FRAME_WAKE: reseeds the kernel's generator, and sets the clock and the host name. */
int wake_apply(struct frame *frame, struct error *err);
