/* What the broker's processes know together, in shared memory. None of it is stored: whose a
 * sandbox is stands in its labels, from which the usage table is made again. */
#pragma once

#include "service/wire/request.h"
#include "store/keys.h"
#include "store/registry.h"

#define USAGE_SANDBOXES_MAX 16384
/* Calls at once. No key has more than a quarter, and besides them a quarter for its
 * tunnels. All tunnels have no more than a half. */
#define WORKER_SLOTS 1024
#define SANDBOX_TUNNELS_MAX 128

struct owner {
    char id[KEY_ID_LENGTH + 1];
};

/* Before the first fork. */
int usage_open(void);

/* For the broker: a worker has a slot for its life. usage_take_slot is -1 if there is none. */
int usage_take_slot(void);
void usage_set_worker(int slot, pid_t pid);
/* Frees a worker's slot with all that it held. */
void usage_end_worker(pid_t pid);

/* The rest is for the worker that has entered a slot. */
void usage_enter(int slot);
int usage_begin_call(const struct key *key, struct error *err);

enum use {
    USE_CALL,
    USE_TUNNEL,
    USE_PASSIVE, /* which does not start its idle time anew */
};

/* Keeps the sandbox from counting as idle for as long as this worker lives. If it is being
 * hibernated for that reason, this waits. One on another node has no owner here. */
int usage_use(const char *id, struct owner owner, enum use use, struct error *err);
/* True, and nobody can use it until usage_release, if it has been idle since before that time. */
bool usage_seize_idle(const char *id, int64_t since);
void usage_release(void);

/* Makes room on this host for sandboxes that are new, or that wake, until usage_release. */
int usage_reserve(unsigned count, bool are_new);

/* What counts against a key's quotas. */
struct amounts {
    uint64_t sandboxes, memory_mib, storage_bytes;
};

void amounts_add(struct amounts *sum, struct amounts more);

/* What one call is about to add to them. */
struct claim {
    struct owner owner;
    struct amounts amounts;
    struct sandbox_id woken; /* empty unless it is for a wake */
};

/* `claimed` is by calls other than ours. */
struct usage {
    struct amounts owned, claimed;
};

/* Makes `claim` this worker's, until the next or until usage_release. */
void usage_claim(const struct claim *claim);
/* What the claim's owner has on this host, apart from the sandbox that the claim wakes. It may
 * include sandboxes that have ended since usage_catch_up. */
struct usage usage_count(const struct claim *claim);
/* Counts and claims in one step, and only if `judge` accepts the usage by returning 0. */
typedef int usage_judge(const struct usage *usage, const struct claim *claim,
                        const struct key *key);
int usage_claim_if(const struct claim *claim, usage_judge *judge, const struct key *key);
/* Waits for room that has been promised, and then does usage_refresh. */
int usage_catch_up(void);
/* Says that this worker is about to free room, for which a reservation should wait. */
void usage_promise_room(void);
/* Returns how many snapshots of this key are being taken, with ours. */
unsigned usage_reserve_snapshot(void);

struct owner owner_of_key(const struct key *key);
/* The owner by its labels; empty for a sandbox that is not the service's. */
struct owner owner_of_sandbox(const struct dayfly_info *info);
/* An empty owner leaves the one that is known. */
void usage_note(const char *id, bool awake);
/* The same as a callback of dayfly_list or dayfly_inspect, which needs no context. */
int usage_note_info(void *context, const struct dayfly_info *info);
void usage_forget(const char *id);
/* Empty if it is not in the usage table. */
struct owner usage_find(const char *id);
/* The size of a sandbox, or 0 if it is not in the usage table. */
uint64_t usage_memory_mib(const char *id);
bool usage_search(bool (*fits)(const char *id, const void *context), const void *context,
                  struct sandbox_id *found);

/* How a sandbox's disk has grown while its key was over the storage quota. See overrun.h. */
struct growth {
    bool is_known;
    bool overran;   /* it has used up its allowance */
    bool is_held;   /* it is paused for that reason */
    uint64_t bytes; /* at the last measurement */
    uint64_t baseline;
};

/* Zero for a sandbox that is not in the usage table, and setting it then does nothing. */
struct growth usage_growth(const char *id);
void usage_set_growth(const char *id, struct growth growth);
/* The most bytes that any of the owner's sandboxes that overran has. */
uint64_t usage_largest_overrun(struct owner owner);

/* Looks at every sandbox of the host. */
int usage_refresh(void);

struct host_totals {
    unsigned awake, hibernated, calls;
};

struct host_totals usage_totals(void);
