/* Applies command-line flags and the config file in the same way as API requests. */
#pragma once

#include "vmm/api/routes.h"
#include "vmm/options.h"

/* Configures the log, the metrics and the metadata. */
int setup_from_flags(struct api *api, const struct options *options, struct error *err);

/* Loads the machine's description from a config file, without booting it. */
int setup_from_file(struct api *api, const char *path, struct error *err);

/* Records in the metrics the time from the jailer's start until now. */
void setup_note_start(struct metrics *metrics, const struct options *options);
