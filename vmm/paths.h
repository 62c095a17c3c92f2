/* Wherever the VMM takes a path, it also takes a descriptor: "fd:7" for one that it inherited, and
 * "fd:NAME" for one that was sent over the API. Each descriptor can be used only once. */
#pragma once

#include <stdbool.h>

#include "base/file.h"

#define NAMED_DESCRIPTORS_MAX 128
#define DESCRIPTOR_NAME_MAX 64

bool path_is_descriptor(const char *path);

/* Registers `fd` as "fd:NAME", replacing any unused descriptor of that name. It takes ownership of
 * `fd`, even if it fails. */
int path_name_descriptor(const char *name, int fd, struct error *err);

/* Returns a descriptor with at least the access that `flags` asks for. A file is positioned at its
 * start. */
int path_open(const char *path, int flags, struct error *err);

/* Returns a socket that listens at `path`. A descriptor is returned as it is, listening or not. */
int path_listen(const char *path, struct error *err);

/* Creates a file for path_finish to publish. A descriptor is written in place, so its file must be
 * empty. */
int path_create(const char *path, struct draft *draft, struct error *err);
int path_finish(struct draft *draft, struct error *err);
/* Returns true if both drafts would become the same file, however their paths are spelled. */
bool path_is_same(const struct draft *first, const struct draft *second);

/* Opens an output such as the log. It appends to a file, which it creates if need be, or writes to
 * a FIFO, which need not have a reader yet. Writes never block. */
int path_open_output(const char *path, struct error *err);

/* Returns a connected stream socket. */
int path_connect(const char *path, struct error *err);

/* Opens and prepares a tap. `name` is the tap's name or a descriptor. See tap_prepare. A descriptor
 * may also be a socket that brings the tap on demand; see virtio/net.h. */
int path_open_tap(const char *name, struct error *err);
