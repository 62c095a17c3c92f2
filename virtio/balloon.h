/* virtio-balloon, for the guest's reports of free pages. It never asks the guest for memory. */
#pragma once

#include "virtio/device.h"

int balloon_create(const struct device_host *host, bool reporting, struct device **created,
                   struct error *err);
