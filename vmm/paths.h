/* Wherever the VMM takes a path it also takes a descriptor: "fd:7" for one that it inherited, and
 * "fd:NAME" for one that was sent over the API. Each descriptor serves once. */
#pragma once

#include <stdbool.h>

#include "base/file.h"

#define NAMED_DESCRIPTORS_MAX 128
#define DESCRIPTOR_NAME_MAX 64

bool path_is_descriptor(const char *path);

/* Takes `fd` over, even if it fails. It replaces an unused descriptor of the same name. */
int path_name_descriptor(const char *name, int fd, struct error *err);

/* Returns a descriptor that is open at least as `flags` ask. A file's is at its start. */
int path_open(const char *path, int flags, struct error *err);

/* Returns a listening socket; for a descriptor, whatever socket it is. */
int path_listen(const char *path, struct error *err);

/* A file that path_finish publishes. A descriptor is written in place, so it must be empty. */
int path_create(const char *path, struct draft *draft, struct error *err);
int path_finish(struct draft *draft, struct error *err);
/* True if the two would end up as one file, however their paths are spelled. */
bool path_is_same(const struct draft *first, const struct draft *second);

/* For logs and the like: appends to a file, which it may create, or writes to a FIFO that need have
 * no reader yet. Writes never block. */
int path_open_output(const char *path, struct error *err);

/* Returns a stream socket that is connected. */
int path_connect(const char *path, struct error *err);

/* `name` is a tap's, or a descriptor. See tap_prepare. */
int path_open_tap(const char *name, struct error *err);
