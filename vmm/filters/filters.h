/* The seccomp filter of each kind of thread. The build makes them from the lists in compile.c. */
#pragma once

#include <linux/filter.h>

extern const struct sock_fprog filter_main, filter_vcpu;
