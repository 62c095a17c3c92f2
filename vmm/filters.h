/* The seccomp filter of each kind of thread. The build makes them from filter_lists.c. */
#pragma once

#include <linux/filter.h>

/* One of these is on before any file of a machine is read. The second lets no io_uring be made. */
extern const struct sock_fprog filter_setup, filter_setup_without_rings;

/* Each thread adds its own before the guest first runs. */
extern const struct sock_fprog filter_main, filter_vcpu;
