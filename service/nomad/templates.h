/* What the broker must set up before cluster_fetch_template is called. */
#pragma once

#include "base/error.h"

/* Maps the table of checks that all workers share. Call it before forking any worker. */
int cluster_open_templates(struct error *err);
