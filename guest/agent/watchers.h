/* Serves the requests about kept watchers. Such a watcher outlasts its connection, and the host
 * polls it for changes. */
#pragma once

#include "guest/channel.h"

int watchers_open(struct channel *channel, const char *path, struct error *err);
int watchers_open_tree(struct channel *channel, const char *path, struct error *err);
int watchers_read(struct channel *channel, struct frame *request, struct error *err);
int watchers_close(struct channel *channel, struct frame *request, struct error *err);
