/* Copies trees as tar archives, which is how they travel over HTTP. They are converted in the
 * guest, so that no privileged process of the host parses one. An archive is carried by FRAME_DATA
 * frames, and a FRAME_END follows it. */
#pragma once

#include "guest/channel.h"

/* In archive_pack.c. Reads a tree from `tree`, and sends it as an archive. The entry of a top
 * directory is named ".". */
int archive_pack(struct channel *tree, struct channel *archive, struct error *err);

/* In archive_unpack.c. Reads an archive, and sends its contents as a directory of that name. */
int archive_unpack(struct channel *archive, struct channel *tree, const char *name,
                   struct error *err);
