/* The guest kernel's command line. */
#pragma once

#include "vmm/config.h"

#define COMMAND_LINE_SIZE (BOOT_ARGS_MAX + 1)

/* Builds the line from the description's `boot_args`, the root drive and the devices' addresses. */
int command_line_compose(char line[COMMAND_LINE_SIZE], const struct config *config,
                         unsigned device_count, struct error *err);
