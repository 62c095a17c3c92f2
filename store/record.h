/* A sandbox's record says what it is, what it has used in its whole life, and why its machine last
 * stopped. It is a JSON object with the keys of the keeper's answer to "inspect". It lies beside
 * the logs in the sandbox's folder, and moves with them when the sandbox is stored or woken.
 * See docs/formats.md. */
#pragma once

#include "base/json.h"

#define RECORD_VERSION 1
#define RECORD_SIZE_MAX (64 * KIB)

/* What a record in the store says while its sandbox runs. Any other way of stopping replaces it. */
#define CAUSE_HOST_DOWN "its host went down"

/* NULL if the text is no record that this build can read. */
json_t *record_parse(const void *text, size_t size);

/* NULL if the folder has no readable record. A sandbox works without one. */
json_t *record_read(int folder);

/* Replaces the folder's record, without syncing it. */
int record_write(int folder, json_t *record, struct error *err);

/* Sets the cause, and the present time as that of the stop. */
void record_set_cause(json_t *record, const char *cause);

/* Copies the logs into another folder, and syncs each copy. A file that cannot be copied is left
 * out, since the logs must never keep a sandbox from being stored. */
void record_copy_logs(int from, int to);

/* Files the record of a sandbox whose keeper ends or has died. `folder` is its folder in the run
 * directory. A persistent sandbox gets the record and the logs, a hibernated one has them already,
 * and any other is added to the ended sandboxes. */
void record_file(json_t *record, const char *id, int folder);
