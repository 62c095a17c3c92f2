#pragma once

#include "base/error.h"

/* Fails, with a hint, unless /dev/kvm can run a stock Linux kernel. */
int hardware_check_kvm(struct error *err);
