/* The usage table, in memory that all the broker's processes share. It is never stored: each
 * sandbox's labels name its owner, and the broker rebuilds the table from them. */
#pragma once

#include "service/wire/request.h"
#include "store/keys.h"
#include "store/registry.h"

#define USAGE_SANDBOXES_MAX 16384
/* The number of concurrent calls. One key may use a quarter of the slots for its calls, and another
 * quarter for its tunnels. All tunnels together may use half of them. */
#define WORKER_SLOTS 1024
#define SANDBOX_TUNNELS_MAX 128

struct owner {
    char id[KEY_ID_LENGTH + 1];
};

/* Maps the table and fills it. Call it before forking any worker. Functions here that take no `err`
 * report a failure in last_error(). */
int usage_open(void);

/* The broker gives each worker a slot for its lifetime. usage_take_slot returns -1 if none is
 * free. */
int usage_take_slot(void);
void usage_set_worker(int slot, pid_t pid);
/* Frees a worker's slot with all that it held. */
void usage_end_worker(pid_t pid);

/* A worker enters its slot with usage_enter, before it calls any of the functions below. */
void usage_enter(int slot);
int usage_begin_call(const struct key *key, struct error *err);

enum use {
    USE_CALL,
    USE_TUNNEL,
    USE_PASSIVE, /* a call that does not reset the sandbox's idle time */
};

/* Keeps the sandbox from counting as idle for as long as this worker lives. If it is already being
 * hibernated for idleness, this waits. For a sandbox on another node, `owner` is empty. */
int usage_use(const char *id, struct owner owner, enum use use, struct error *err);
/* Returns true if nobody has used the sandbox after the time `since`. No other worker can then use
 * it until this one calls usage_release. */
bool usage_seize_idle(const char *id, int64_t since);
void usage_release(void);

/* Records the processor time of a sandbox's started processes, and returns the last such value. */
uint64_t usage_swap_process_cpu(const char *id, uint64_t ms);

/* Reserves room on this host for `count` new or waking sandboxes, until usage_release. */
int usage_reserve(unsigned count, bool are_new);

/* What counts against a key's quotas. */
struct amounts {
    uint64_t sandboxes, memory_mib, storage_bytes;
};

void amounts_add(struct amounts *sum, struct amounts more);

/* What one call is about to add to a key's usage. */
struct claim {
    struct owner owner;
    struct amounts amounts;
    struct sandbox_id woken; /* the sandbox that the call wakes; otherwise empty */
};

/* What a key owns, and what calls other than this worker's have claimed for it. */
struct usage {
    struct amounts owned, claimed;
};

/* Records this worker's claim, which lasts until its next claim or until usage_release. */
void usage_claim(const struct claim *claim);
/* Returns what the claim's owner has on this host, without the memory of the sandbox that the claim
 * wakes. It may include sandboxes that have ended since usage_catch_up. */
struct usage usage_count(const struct claim *claim);
/* usage_claim_if counts the usage and records the claim under one lock. It records the claim only
 * if `judge` accepts it by returning 0. */
typedef int usage_judge(const struct usage *usage, const struct claim *claim,
                        const struct key *key);
int usage_claim_if(const struct claim *claim, usage_judge *judge, const struct key *key);
/* Waits until other workers have freed the room that they promised, and then calls
 * usage_refresh. */
int usage_catch_up(void);
/* Announces that this worker is about to free room, so that a reservation waits for it. */
void usage_promise_room(void);
/* Records that this worker is taking a snapshot. Returns how many snapshots of its key are being
 * taken, including this one. */
unsigned usage_reserve_snapshot(void);

struct owner owner_of_key(const struct key *key);
/* Reads the owner from the sandbox's labels. It is empty if the sandbox is not the service's. */
struct owner owner_of_sandbox(const struct dayfly_info *info);
/* Returns the value of one of the sandbox's labels, which is empty if it has no such label. */
const char *label_of_sandbox(const struct dayfly_info *info, const char *key);
/* Records whether a sandbox is awake, and adds it to the table if it is missing. */
void usage_note(const char *id, bool awake);
/* Records a sandbox's owner, size and state. It is a callback for dayfly_list or dayfly_inspect,
 * and ignores `context`. */
int usage_note_info(void *context, const struct dayfly_info *info);
void usage_forget(const char *id);
/* Returns a sandbox's owner, which is empty if the sandbox is not in the table. */
struct owner usage_find(const char *id);
/* Returns the size of a sandbox's memory, or 0 if the sandbox is not in the table. */
uint64_t usage_memory_mib(const char *id);
/* Returns false if the sandbox is known to have no setting about its previews. */
bool usage_has_preview_settings(const char *id);
/* Returns an object that has each sandbox's owner under its id, or NULL. */
json_t *usage_list_owners(void);
bool usage_search(bool (*fits)(const char *id, const void *context), const void *context,
                  struct sandbox_id *found);

/* How a sandbox's disk has grown while its key was over the storage quota. See overrun.h. */
struct growth {
    bool is_known;
    bool overran;   /* it has used up its allowance */
    bool is_held;   /* it is paused for that reason */
    uint64_t bytes; /* the disk's size at the last measurement */
    uint64_t baseline;
};

/* For a sandbox that is not in the table, usage_growth returns zeros and usage_set_growth does
 * nothing. */
struct growth usage_growth(const char *id);
void usage_set_growth(const char *id, struct growth growth);
/* Returns the size of the largest disk among the owner's sandboxes that have overrun. */
uint64_t usage_largest_overrun(struct owner owner);

/* Lists the host's sandboxes, and brings the table up to date. */
int usage_refresh(void);

struct host_totals {
    unsigned awake, hibernated, calls;
};

struct host_totals usage_totals(void);
