/* A keeper supervises one sandbox on the host: it jails the VMM, enforces the TTL, answers the
 * library and cleans up. It runs as root, and never reads what the guest's agent says. */
#pragma once

#include <sys/queue.h>

#include "base/loop.h"
#include "jailer/jail.h"
#include "keeper/capture.h"
#include "keeper/disk_watch.h"
#include "keeper/egress.h"
#include "keeper/flattening.h"
#include "keeper/interceptor.h"
#include "keeper/logs.h"
#include "keeper/origin.h"
#include "keeper/protocol.h"
#include "keeper/usage.h"

struct client {
    struct keeper *keeper;
    struct watch socket;
    bool owns_sandbox; /* the sandbox ends when this client disconnects */
    LIST_ENTRY(client) link;
};

struct keeper {
    struct start_request start;
    int files[START_FD_COUNT];
    uint64_t created;
    int64_t expiry;
    uint64_t expires_ms; /* the same moment since 1970, or 0 for never */
    bool paused;
    bool waking;     /* the hibernated or stopped sandbox is still in the store */
    bool persistent; /* see persistence.h */

    int folder; /* the sandbox's folder, which this descriptor locks */
    struct loop loop;
    struct watch listener;
    LIST_HEAD(, client) clients;

    struct cgroup cgroup;
    struct jailed_process vmm;
    struct watch vmm_exit;
    struct jailed_process replaced; /* the VMM that a restore has killed, until it has exited */
    struct watch replaced_exit;
    int api;              /* the VMM's control socket */
    json_t *load_options; /* the fields of its restore that name optional descriptors */
    struct egress egress;
    struct interceptor interceptor;
    struct logs logs;
    struct disk_watch disk_watch;

    /* The snapshot that the sandbox started from, and the layers that it has frozen since. The
     * disk's stack is the same as the VMM's. Its `spec` has the sandbox's size and labels. */
    struct snapshot frozen;
    struct sandbox_origin origin;
    struct watch inherited_writer; /* watches `frozen.writer` */
    int top;
    int links;    /* the folder of hard links (see links.h), or -1 */
    int map;      /* the top's map while the sandbox is persistent, or -1 */
    int stored;   /* a persistent sandbox's locked folder in HOME_PERSISTENT, or -1 */
    bool unsaved; /* the folder `stored` is out of date */
    struct usage usage;
    struct capture capture;
    json_t *failed_checkpoints; /* why each could not be written, by its name; or NULL */
    struct flattening flattening;

    struct alarm retirement;
    const char *retiring_for; /* the cause that keeper_retire was given, or NULL */
    bool ending, orderly;
    char cause[400];
};

/* Makes the keeper end the sandbox. If it is called twice, clients are told the first cause. */
void keeper_end(struct keeper *keeper, bool orderly, const char *format, ...) PRINTF_LIKE(3, 4);

/* Takes the sandbox off the host, and loses as little as it can. A persistent sandbox is hibernated
 * in the background, or stopped if that fails. Any other ends, as by keeper_end. `cause` must stay
 * valid until the keeper exits. */
void keeper_retire(struct keeper *keeper, bool orderly, const char *cause);

/* True if the keeper must file a record when the sandbox ends. It is false for a bake, and for as
 * long as a failure would leave the store as it was before the create or the wake. */
bool keeper_has_record(const struct keeper *keeper);

/* Makes or removes an empty file in the sandbox's folder, which tells callers of its state. */
int keeper_set_mark(struct keeper *keeper, const char *name, bool marked, struct error *err);

/* Ends or hibernates the sandbox, whose TTL has run out. */
void keeper_expire(struct keeper *keeper);

void keeper_set_ttl(struct keeper *keeper, uint64_t ttl_ms);

/* Returns the milliseconds that are left of the TTL, or 0 if there is no limit. */
uint64_t keeper_ttl_left(const struct keeper *keeper);
