#pragma once

#include "base/error.h"

/* Attaches to the tap of that name, or makes one that lasts as long as the descriptor. */
int tap_open(const char *name, struct error *err);

/* Has a virtio 1 header go before each frame. Fails unless `fd` is a tap opened for that. */
int tap_prepare(int fd, struct error *err);
