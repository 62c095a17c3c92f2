/* A keeper is one sandbox's presence on the host: it jails the VMM, enforces the TTL, answers the
 * library and cleans up. It runs as root, and never reads what the guest's agent says. */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "jailer/jail.h"
#include "keeper/capture.h"
#include "keeper/disk_watch.h"
#include "keeper/egress.h"
#include "keeper/flattening.h"
#include "keeper/logs.h"
#include "keeper/protocol.h"
#include "keeper/usage.h"

struct client {
    struct keeper *keeper;
    struct watch socket;
    bool owns_sandbox; /* which then ends when this client goes */
    LIST_ENTRY(client) link;
};

struct keeper {
    struct start_request start;
    int files[START_FD_COUNT];
    uint64_t created;
    int64_t expiry;
    bool paused;
    bool waking;     /* the hibernated or stopped sandbox is still in the store */
    bool persistent; /* see persistence.h */

    int folder; /* holds the lock */
    struct loop loop;
    struct watch listener;
    LIST_HEAD(, client) clients;

    struct cgroup cgroup;
    struct jailed_process vmm;
    int api; /* the VMM's control socket */
    struct egress egress;
    struct logs logs;
    struct disk_watch disk_watch;

    /* What it started from, and the layers that it has frozen since. The disk's are the VMM's. */
    struct snapshot frozen;
    int top;
    int links;    /* see links.h; or -1 */
    int map;      /* of the top, while it is persistent; or -1 */
    int stored;   /* its folder in HOME_PERSISTENT then, which this locks; or -1 */
    bool unsaved; /* that folder is out of date */
    struct usage usage;
    struct capture capture;
    struct flattening flattening;

    struct alarm retirement;
    const char *retiring_for; /* the cause; or NULL */
    bool ending, orderly;
    char cause[400];
};

/* The first cause is the one that callers are told. */
void keeper_end(struct keeper *keeper, bool orderly, const char *format, ...) PRINTF_LIKE(3, 4);

/* Frees the host of the sandbox and loses as little as it can. A persistent one is hibernated in
 * the background, or stopped if that fails. Any other ends, as by keeper_end. `cause` must last. */
void keeper_retire(struct keeper *keeper, bool orderly, const char *cause);

/* False for a bake, and while a failure would leave the store as it was before the create or the
 * wake. */
bool keeper_has_record(const struct keeper *keeper);

/* Makes or removes an empty file in the sandbox's folder, which tells callers of its state. */
int keeper_set_mark(struct keeper *keeper, const char *name, bool marked, struct error *err);

void keeper_set_ttl(struct keeper *keeper, uint64_t ttl_ms);

/* 0 for no limit. */
uint64_t keeper_ttl_left(const struct keeper *keeper);
