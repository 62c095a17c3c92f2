/* Boots the guest, from the initramfs to a system that can run commands. */
#pragma once

#include "base/error.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

int boot_system(struct error *err);
