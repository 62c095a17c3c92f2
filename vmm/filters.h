/* The seccomp filter of each kind of thread. The build makes them from filter_lists.c. */
#pragma once

#include <linux/filter.h>

extern const struct sock_fprog filter_main, filter_vcpu;
