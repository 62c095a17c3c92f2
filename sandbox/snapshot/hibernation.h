/* A hibernated sandbox is a stored snapshot under its id, and has no keeper. Whoever wakes or
 * kills it locks that folder. Around a hibernation or a wake it has a keeper as well, which counts.
 */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* What a keeper would answer to "inspect". NULL on failure, with ENOENT if it is not hibernated. */
json_t *hibernation_describe(const char *id, struct error *err);

/* Does nothing unless it is hibernated. */
int hibernation_discard(const char *id, struct error *err);

/* True from its hibernation until a wake has finished. */
bool hibernation_is_stored(const char *id);

/* Waits until a hibernation that is under way has stored the sandbox, or has failed. */
void hibernation_await(dayfly_sandbox *sandbox);
