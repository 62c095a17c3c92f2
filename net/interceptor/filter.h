/* The interceptor's seccomp filter, which is generated from filter_list.c. */
#pragma once

#include <linux/filter.h>

extern const struct sock_fprog filter_interceptor;
