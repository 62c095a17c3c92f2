/* Reports the changes in a directory until the host hangs up or the directory is gone. */
#pragma once

#include "guest/channel.h"

int watch_folder(struct channel *channel, const char *path, struct error *err);
/* Works like watch_folder, but includes all directories below, and follows no link to one. */
int watch_tree(struct channel *channel, const char *path, struct error *err);
