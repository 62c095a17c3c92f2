/* The metrics for Prometheus. */
#pragma once

#include <stdio.h>

#include "service/broker/audit.h"

/* Maps the figures that all workers share. Call it before forking any. */
int metrics_open(struct error *err);

void metrics_count(const struct audit_entry *entry);

void metrics_print_head(FILE *out, const char *name, const char *type, const char *help);
