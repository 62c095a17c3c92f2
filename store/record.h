/* A sandbox's record describes it, totals what it has used over its whole life, and says why its VM
 * last stopped. The record is kept beside the logs in the sandbox's folder, and moves with them
 * when the sandbox is stored or woken. A keeper's answer to "inspect" is also a record. See
 * docs/formats.md. */
#pragma once

#include "store/spec.h"

#define RECORD_VERSION 1
#define RECORD_SIZE_MAX (64 * KIB)
/* How many of the console's last bytes are kept in the record of an ended sandbox. */
#define RECORD_CONSOLE_MAX (4 * KIB)
/* The value of a number that a record does not have. */
#define RECORD_ABSENT UINT64_MAX

/* The cause in the stored record while the sandbox runs. It remains only if the host goes down,
 * because any other stop replaces it. */
#define CAUSE_HOST_DOWN "its host went down"

struct usage_totals {
    uint64_t cpu_used_ms, memory_peak_bytes, sent_bytes, received_bytes;
};

/* A record that was read borrows its pointers from `document`. A zeroed struct is safe to free. */
struct record {
    json_t *document;
    uint64_t version;
    const char *id, *state;
    struct sandbox_spec spec;
    uint64_t created, ended_at; /* in seconds since 1970 */
    const char *cause;          /* why it stopped at `ended_at` */
    uint64_t ttl_left_ms;       /* RECORD_ABSENT for no limit */
    uint64_t cold_boots, disk_used_bytes;
    struct usage_totals totals;
    uint64_t quota_from;      /* its total traffic at the time that its egress quota was set */
    uint64_t quota_inherited; /* how much of that quota its source had already used */

    /* Only a sandbox that has ended has these. */
    uint64_t serial;
    const char *console;

    /* Only a keeper's answer has these. */
    uint64_t memory_used_bytes, memory_shared_bytes, keeper_pid, vmm_pid;
    uint64_t expires_ms; /* when the TTL runs out, since 1970; or 0 */
};

/* clang-format off */
#define RECORD_INIT {.version = RECORD_VERSION, .ttl_left_ms = RECORD_ABSENT, .quota_from = RECORD_ABSENT}
/* clang-format on */

/* The keys of a stored record, and those of a keeper's answer. */
extern const struct field record_fields[], record_live_fields[];

void record_free(struct record *record);

/* Reads a keeper's answer, and takes ownership of it. If `answer` is NULL, this fails and leaves
 * `err` as it is. */
int record_take_answer(struct record *record, json_t *answer, struct error *err);

/* Returns false if the text is not a stored record that this build can read. */
bool record_parse(struct record *record, const void *text, size_t size);

/* Returns false if the folder has no readable record. A sandbox works without one. */
bool record_read(struct record *record, int folder);

/* Replaces the folder's record, without syncing it. */
int record_write(int folder, const struct record *record, struct error *err);

/* Sets the cause, which must outlive the record, and sets the time of the stop to now. */
void record_set_cause(struct record *record, const char *cause);

/* Copies the logs into another folder, and syncs each copy. A file that cannot be copied is left
 * out, since the logs must never keep a sandbox from being stored. */
void record_copy_logs(int from, int to);

/* Saves the record of a sandbox whose keeper is exiting or has died. `folder` is its folder in the
 * run directory. For a persistent sandbox, the record and the logs are copied to the store. A
 * hibernated one has them there already. Any other is added to the log of ended sandboxes. */
void record_file(const struct record *record, int folder);
