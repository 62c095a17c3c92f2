/* What each key's sandboxes use on this host, for /metrics. */
#pragma once

#include <stdio.h>

#include "service/broker/usage_table.h"

/* Maps the totals that all workers share. Call it before forking any. */
int key_metrics_open(struct error *err);

/* Adds a sandbox that has ended to its key's totals. Call it in the order of the serials. */
void key_metrics_add_ended(const struct dayfly_info *info);

/* Prints the series of the reader's own key, or those of every key for an admin. */
int key_metrics_print(FILE *out, const struct key *reader);
