/* Gives a restored guest its own entropy, time and host name. */
#pragma once

#include "guest/channel.h"

/* Call this once, at boot. */
int wake_init(struct error *err);

/* Handles a FRAME_WAKE: reseeds the kernel's random generator, and sets the clock and the host
 * name. */
int wake_apply(struct frame *frame, struct error *err);
