/* The lock that is held while a template is built, baked or removed. Only its holder may have a
 * draft of that template. */
#pragma once

#include "sandbox/api.h"
#include "store/template.h"

struct template_lock {
    int store; /* the folder of all templates */
    int fd;    /* holds the lock; the programs that a build runs inherit it */
    int owner; /* holds a second lock that they do not inherit, to show that the build is alive */
    char name[TEMPLATE_NAME_MAX + 1];
    char file[TEMPLATE_NAME_MAX + sizeof "..lock"];
    char draft[TEMPLATE_NAME_MAX + sizeof "..new"]; /* the folder that the holder may work in */
};

#define TEMPLATE_LOCK_INIT                 \
    {                                      \
        .store = -1, .fd = -1, .owner = -1 \
    }

/* Sweeps the store, waits for the lock, and removes any old draft of the template. */
int template_lock(struct template_lock *lock, const char *name, const struct progress *progress,
                  struct error *err);
void template_unlock(struct template_lock *lock);

/* Replaces the template with its draft, unless `filled`, the result of filling the draft, is a
 * failure. In either case it then removes what is left of the drafts. */
int template_finish_draft(const struct template_lock *lock, int filled, struct error *err);

/* Removes the drafts and locks of commands that were killed, and unused sizes and build caches. */
void template_sweep(int store);
