#pragma once

#include <linux/filter.h>

#include "base/error.h"

/* Confines the calling thread, and those that it starts later, for good. */
int seccomp_confine(const struct sock_fprog *filter, struct error *err);
