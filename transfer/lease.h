/* Keeps pushes and prunes of one store apart, across hosts. docs/formats.md has the objects.
 *
 * Each side first writes its own lock and then lists the others, so of two that overlap at least
 * one sees the other. A push keeps its lock while it waits, and a prune gives its own up. A lock
 * that is not renewed expires by the store's clock, so the hosts' clocks need not agree. */
#pragma once

#include "transfer/session.h"

#define LEASE_ID_LENGTH 32

/* A zeroed lease can be released. */
struct lease {
    struct session *session;
    bool prunes, is_taken, has_heartbeat;
    char id[LEASE_ID_LENGTH + 1];
    struct key lock, heartbeat;
    /* A time on CLOCK_BOOTTIME. A request that starts before it ends before the lock can expire. */
    _Atomic int64_t safe_until;
    pthread_t renewer;
    int stop; /* an eventfd that ends the renewer */
};

/* What the store's locks show. */
struct survey {
    bool is_held;           /* false once another process has removed our lock as expired */
    size_t pushes, prunes;  /* the other processes' locks that have not expired */
    bool name_is_contested; /* a push of the other kind is going to the same name */
    int64_t now;            /* when our lock was last renewed, by the store's clock */
};

/* Writes the lock of a prune, or else that of the session's push, and renews it from then on. */
int lease_take(struct lease *lease, struct session *session, bool prunes, struct error *err);

/* Lists the store's locks, and removes the expired ones that stand in the caller's way. */
int lease_survey(struct lease *lease, struct survey *survey, struct error *err);

/* Stops renewing the lock, and removes it. `failure` is NULL after a success. If it means that a
 * request may still take effect, the lock is left to expire instead. */
void lease_release(struct lease *lease, const struct error *failure);
