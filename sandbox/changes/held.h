/* A snapshot's files are partly in its guest's page cache, and the host never parses a guest's file
 * system. So the library reads them through a short-lived copy of that guest. */
#pragma once

#include "sandbox/launch.h"

/* Starts a copy that has no network, and stops all its processes but the agent. It leaves no
 * record, and ends with its handle, which the caller declares as AUTO_LAUNCHED, or after the
 * default TTL. */
dayfly_sandbox *held_start(dayfly_snapshot *snapshot, struct error *err);

/* Starts such a copy of `since`, or by default of the sandbox's origin. */
dayfly_sandbox *held_start_since(dayfly_snapshot *since, dayfly_sandbox *sandbox,
                                 struct error *err);
