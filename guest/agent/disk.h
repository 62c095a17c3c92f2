/* The guest's root disk, without the file systems that are mounted on it. */
#pragma once

#include "guest/channel.h"

/* Opens the disk's top directory. */
int disk_open(struct error *err);

/* Opens the directory that holds an absolute path, and points `*name` at the path's last part. It
 * follows no link. Returns -1 with errno set on failure. */
int disk_open_parent(int disk, const char *path, const char **name);

/* Each of these serves one request. */
int disk_resolve(struct channel *channel, const char *path, struct error *err);
int disk_send_file(struct channel *channel, const char *path, struct error *err);
int disk_send_digests(struct channel *channel, struct frame *request, struct error *err);
