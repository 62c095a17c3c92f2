#pragma once

#include "base/error.h"

/* Attaches to the tap device with that name. If there is none, it creates one that lasts until the
 * descriptor is closed. */
int tap_open(const char *name, struct error *err);

/* Makes the tap put a virtio 1 header before each frame. Fails unless `fd` is a tap that was opened
 * with IFF_VNET_HDR. */
int tap_prepare(int fd, struct error *err);
