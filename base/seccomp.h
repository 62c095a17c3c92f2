#pragma once

#include <linux/filter.h>

#include "base/error.h"

/* Installs the filter permanently on the calling thread, and on the threads that it starts
 * later. */
int seccomp_confine(const struct sock_fprog *filter, struct error *err);
