/* Removes what no manifest of a store uses. */
#pragma once

#include "sandbox/dayfly.h"
#include "sandbox/transfer/program/job.h"

int prune_store(struct job *job, struct dayfly_prune_result *result, struct error *err);
