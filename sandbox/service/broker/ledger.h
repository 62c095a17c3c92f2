/* What the broker's processes know together, in shared memory. None of it is stored: whose a
 * sandbox is stands in its labels, from which the ledger is made again. */
#pragma once

#include "sandbox/dayfly.h"
#include "sandbox/registry.h"
#include "sandbox/service/keys.h"

#define LABEL_PREFIX "dayfly/"
#define OWNER_LABEL LABEL_PREFIX "owner"

#define LEDGER_SANDBOXES_MAX 16384
/* Calls at once. No key has more than a quarter, and besides them a quarter for its
 * tunnels. All tunnels have no more than a half. */
#define LEDGER_SLOTS 1024
#define SANDBOX_TUNNELS_MAX 128

struct owner {
    char id[KEY_ID_LENGTH + 1];
};

/* Before the first fork. */
int ledger_open(struct error *err);

/* For the broker: a worker has a slot for its life. ledger_take_slot is -1 if there is none. */
int ledger_take_slot(void);
void ledger_set_worker(int slot, pid_t pid);
/* Frees a worker's slot with all that it held. */
void ledger_end_worker(pid_t pid);

/* The rest is for the worker that has entered a slot. */
void ledger_enter(int slot);
int ledger_begin_call(const struct key *key, struct error *err);

enum use {
    USE_CALL,
    USE_TUNNEL,
    USE_GLANCE, /* which does not start its idle time anew */
};

/* Keeps the sandbox from counting as idle for as long as this worker lives. If it is being
 * hibernated for that reason, this waits. One on another node has no owner here. */
int ledger_use(const char *id, struct owner owner, enum use use, struct error *err);
/* True, and nobody can use it until ledger_release, if it has been idle since before that time. */
bool ledger_seize_idle(const char *id, int64_t since);
void ledger_release(void);

/* Makes room for new sandboxes of a key, until ledger_release; or with no key, for a wake. */
int ledger_reserve(const struct key *key, unsigned count, struct error *err);

struct usage {
    uint64_t owned, claimed;
};

/* In a cluster the quota is counted apart from that. A claim lasts until the next, or until
 * ledger_release. Unless the count is `exact`, it may include sandboxes that have ended. */
void ledger_claim(unsigned count);
int ledger_count_usage(const struct key *key, bool exact, struct usage *usage, struct error *err);
/* Always -1. */
int ledger_refuse_quota(const struct key *key, uint64_t owned, struct error *err);
/* Says that this worker is about to free room, for which a reservation should wait. */
void ledger_promise_room(void);
/* Returns how many snapshots of this key are being taken, with ours. */
unsigned ledger_reserve_snapshot(void);

/* The owner by its labels; empty for a sandbox that is not the service's. */
struct owner ledger_owner_of(const struct dayfly_info *info);
/* An empty owner leaves the one that is known. */
void ledger_note(const char *id, struct owner owner, bool awake);
/* The same as a callback of dayfly_list or dayfly_inspect, which needs no context. */
int ledger_note_info(void *context, const struct dayfly_info *info);
void ledger_forget(const char *id);
/* Empty if it is not in the ledger. */
struct owner ledger_find(const char *id);
bool ledger_search(bool (*fits)(const char *id, const void *context), const void *context,
                   struct sandbox_id *found);

/* Looks at every sandbox of the host. */
int ledger_refresh(struct error *err);

struct ledger_totals {
    unsigned awake, hibernated, calls;
};

struct ledger_totals ledger_totals(void);
