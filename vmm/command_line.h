/* The guest kernel's command line. */
#pragma once

#include "vmm/config.h"

#define COMMAND_LINE_SIZE (BOOT_ARGS_MAX + 1)

/* Adds the root drive and each device's place to the description's `boot_args`. */
int command_line_compose(char line[COMMAND_LINE_SIZE], const struct config *config,
                         unsigned device_count, struct error *err);
