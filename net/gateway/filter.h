/* The gateway's seccomp filter. The build makes it from the list in filter_list.c. */
#pragma once

#include <linux/filter.h>

extern const struct sock_fprog filter_gateway;
