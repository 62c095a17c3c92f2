/* Runs a guest's command as if it were a local one. */
#pragma once

#include "cli/cli.h"

/* Runs the command, connected to this process's signals, terminal, stdout and stderr. With --json,
 * its output is printed as JSON lines. Otherwise, if it has no terminal of its own, only its text
 * and colours reach ours. If Dayfly itself fails, this prints the error and returns -1. */
int attach_command(dayfly_sandbox *sandbox, struct dayfly_exec_options *options,
                   struct dayfly_exec_result *result);

/* Returns the status to exit with, or dies of the Ctrl-C that the command died of. */
int attach_finish(const struct dayfly_exec_result *result);
