/* What flags and files ask for, done as the API would do it. */
#pragma once

#include "vmm/api/routes.h"
#include "vmm/options.h"

/* The log, the metrics and the metadata. */
int setup_from_flags(struct api *api, const struct options *options, struct error *err);

/* Describes the machine, without booting it. */
int setup_from_file(struct api *api, const char *path, struct error *err);

/* Notes how long it took from the jailer's start until now. */
void setup_note_start(struct metrics *metrics, const struct options *options);
