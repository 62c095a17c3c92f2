/* Reports the changes in a directory. A recursive watch includes all directories below, and follows
 * no link to one. */
#pragma once

#include "guest/channel.h"

struct watcher;

/* Returns NULL on failure. From now on, the kernel queues the changes until they are reported. */
struct watcher *watcher_open(const char *path, bool is_recursive, struct error *err);
void watcher_close(struct watcher **watcher);

/* Sends the changes that are queued. Returns 1 once the directory is gone. */
int watcher_report(struct watcher *watcher, struct channel *channel, struct error *err);

/* These report changes until the host hangs up or the directory is gone. */
int watch_folder(struct channel *channel, const char *path, struct error *err);
int watch_tree(struct channel *channel, const char *path, struct error *err);
