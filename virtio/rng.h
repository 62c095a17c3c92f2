/* virtio-rng gives the guest random bytes from the host. */
#pragma once

#include "virtio/device.h"

#define RNG_REQUEST_MAX (16 * KIB)

enum {
    RNG_BYTES = COUNTERS_OF_KIND
};

int rng_create(const struct device_host *host, struct device **created, struct error *err);
