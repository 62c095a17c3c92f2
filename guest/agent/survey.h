/* Describes every file under a path of the root disk, for the host to compare with another guest's.
 */
#pragma once

#include <sys/stat.h>

#include "guest/channel.h"

/* Serves FRAME_SURVEY. A path that does not exist has an empty survey. */
int survey_send(struct channel *channel, const char *path, struct error *err);

struct file_facts survey_describe(const struct stat *info);
