/* Runs a guest's command as if it were a local one. */
#pragma once

#include "cli/cli.h"

/* Connects the command to this process's signals and terminal, and to its stdout and stderr
 * unless `options` has callbacks. Of a command that has no terminal of its own, only text and
 * colours reach ours. Returns -1 after reporting Dayfly's own failure. */
int attach_command(dayfly_sandbox *sandbox, struct dayfly_exec_options *options,
                   struct dayfly_exec_result *result);

/* How such a callback writes. Returns an errno value, or 0. */
int attach_write(int fd, const void *data, size_t size);

/* Returns the status to exit with, or dies of the Ctrl-C that the command died of. */
int attach_finish(const struct dayfly_exec_result *result);
