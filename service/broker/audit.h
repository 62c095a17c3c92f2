/* The audit log, in which the service records its work. */
#pragma once

#include "base/error.h"
#include "sandbox/dayfly.h"

/* A whole id is a credential, so logs show only this prefix. It is enough for the command line to
 * find the sandbox. */
#define LOGGED_ID_LENGTH 13

struct audit_entry {
    const char *operation; /* a string constant, so that its address is the same in all processes */
    const char *peer;
    const char *key, *sandbox; /* ids; may be empty */
    int fault;                 /* 0 for success */
    int64_t start;
    const struct dayfly_info *ended; /* set if the entry records a sandbox's end, not a call */
};

/* Opens the audit log. Call it before forking any worker. */
int audit_open(struct error *err);

void audit_write(const struct audit_entry *entry);

/* Writes a line for each of the service's sandboxes that has ended since the last call, even if
 * that was before a restart. Only one process may call it. It is in ended.c. */
void audit_ended_sandboxes(void);

/* Returns the serial number of the last ended sandbox that has its line, or 0. */
uint64_t audit_last_ended(void);
