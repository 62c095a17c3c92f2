/* Runs a guest's command as if it were a local one. */
#pragma once

#include "sandbox/cli/cli.h"

/* Connects the command to this process's signals and terminal, and to its stdout and stderr
 * unless `options` has callbacks. Returns the status to exit with; `result` is valid unless it
 * returns -1, after reporting Dayfly's own failure. */
int attach_command(dayfly_sandbox *sandbox, struct dayfly_exec_options *options,
                   struct dayfly_exec_result *result);
