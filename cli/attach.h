/* Runs a guest's command as if it were a local one. */
#pragma once

#include "cli/cli.h"

/* Prepares to print a guest's output. Unless the guest has a terminal of its own, output to a
 * terminal is filtered down to text and colours. With --json, it is printed as JSON lines. */
void attach_open_streams(bool has_terminal);
dayfly_data_fn attach_stdout, attach_stderr;
/* Ends the output. If `result` is negative, this prints the error and returns -1. */
int attach_close_streams(int result);

/* Runs the command, connected to this process's signals, terminal, stdout and stderr. If Dayfly
 * itself fails, this prints the error and returns -1. */
int attach_command(dayfly_sandbox *sandbox, struct dayfly_exec_options *options,
                   struct dayfly_exec_result *result);

/* Returns the status to exit with. If a forwarded Ctrl-C killed the command, this instead kills the
 * process with SIGINT. */
int attach_finish(const struct dayfly_exec_result *result);
