/* Serves the host's requests about files. */
#pragma once

#include "guest/channel.h"

int files_put(struct channel *channel, const char *path, struct error *err);
/* Serves a FRAME_WRITE. `user` may be empty. */
int files_write(struct channel *channel, const char *path, const char *user, uint32_t flags,
                struct error *err);
int files_stat(struct channel *channel, const char *path, struct error *err);
int files_list(struct channel *channel, const char *path, struct error *err);
int files_stat_detailed(struct channel *channel, const char *path, struct error *err);
int files_list_detailed(struct channel *channel, const char *path, struct error *err);
int files_get_sparse(struct channel *channel, const char *path, struct error *err);
int files_remove(struct channel *channel, const char *path, struct error *err);
int files_remove_tree(struct channel *channel, const char *path, struct error *err);
