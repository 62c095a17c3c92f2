/* Serves the host's requests about files. */
#pragma once

#include "guest/channel.h"

int files_put(struct channel *channel, const char *path, struct error *err);
/* What a FRAME_WRITE holds. */
struct write_request {
    uint32_t flags;
    const char *user; /* may be empty */
    const char *path;
    const char *name;                           /* of an archive's top directory */
    const char *attributes[ATTRIBUTES_MAX + 1]; /* ends with NULL */
};

int files_write(struct channel *channel, const struct write_request *write, struct error *err);
int files_stat(struct channel *channel, const char *path, struct error *err);
int files_list(struct channel *channel, const char *path, struct error *err);
int files_stat_detailed(struct channel *channel, const char *path, struct error *err);
int files_list_detailed(struct channel *channel, const char *path, struct error *err);
int files_list_tree(struct channel *channel, const char *path, struct error *err);
int files_get_archive(struct channel *channel, const char *path, struct error *err);
int files_rename(const char *from, const char *to, struct error *err);
int files_get_sparse(struct channel *channel, const char *path, struct error *err);
int files_remove(struct channel *channel, const char *path, struct error *err);
int files_remove_tree(struct channel *channel, const char *path, struct error *err);

/* Sends the parts of a file that are not holes. If `fd` is -1, it reports errno instead. */
int files_send_extents(struct channel *channel, int fd, const char *path, struct error *err);
