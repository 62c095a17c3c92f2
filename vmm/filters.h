/* The seccomp filter of each kind of thread. The build generates them from filter_lists.c. */
#pragma once

#include <linux/filter.h>

/* The VMM installs one of these before it reads any of a machine's files. The second forbids
 * creating an io_uring, and the third forbids creating a socket too. */
extern const struct sock_fprog filter_setup, filter_setup_without_rings,
    filter_setup_without_sockets;

/* Each thread adds its own filter on top, before the guest first runs. */
extern const struct sock_fprog filter_main, filter_vcpu, filter_fetcher;
