/* The VMM as a process: its signals, its descriptors and its exit statuses. */
#pragma once

#include <stdbool.h>

/* Firecracker's. */
#define EXIT_BAD_CONFIGURATION 152
#define EXIT_BAD_ARGUMENTS 153

/* Before any thread starts. */
void process_prepare(bool as_firecracker);
