/* Applies a merge's changes to the root disk. */
#pragma once

#include "guest/channel.h"

/* Serves FRAME_APPLY. All new files are first made in a directory of their own. Nothing else
 * changes until they are complete, and every path is found to be as the host expects. */
int apply_changes(struct channel *channel, struct frame *request, struct error *err);
