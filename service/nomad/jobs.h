/* Each sandbox is a Nomad job of its own: a copy of the operator's job, with the sandbox's size. A
 * dispatched job could neither change its size nor ask for the parent's node. */
#pragma once

#include "service/nomad/nomad.h"
#include "store/registry.h"
#include "store/spec.h"

#define JOB_PATTERN "dayfly-sandbox"

enum locality {
    ANYWHERE,
    HERE_IF_ROOM,
    ONLY_HERE,
};

/* The sandboxes that Nomad is asked to place. */
struct job_request {
    const char *owner;
    struct sandbox_spec spec; /* without labels */
    enum locality locality;
    json_t *excluded; /* the ids of nodes to avoid; may be NULL */
};

struct allocation {
    struct sandbox_id id;
    struct node node;
    char evaluation[NOMAD_ID_SIZE]; /* empty until its job is registered */
};

/* Registers a job for each allocation's id, and waits until Nomad has chosen their nodes. Fails
 * with FAULT_HOST_FULL unless there is room for all. After any failure, the caller removes the
 * jobs. */
int jobs_place(const struct job_request *request, struct allocation *allocations, size_t count);

/* Waits for a job's berth, on the node that Nomad has chosen. Returns NULL on failure. */
dayfly_berth *job_enter_berth(const char *id);

/* Removes a sandbox's job, which ends the sandbox if it is still running. */
int job_remove(const char *id);

/* What Nomad remembers of a sandbox. */
struct job_status {
    struct sandbox_id id; /* empty if the cluster's key has changed since */
    char owner[16], node_id[NOMAD_ID_SIZE];
    struct sandbox_spec spec; /* without labels */
    uint64_t created;
    bool ended; /* its allocation has ended, for example because it was hibernated */
};

/* Fails with FAULT_NOT_FOUND if there is no such job, or if it has not been placed. */
int job_read_status(const char *job, struct job_status *status);

/* Returns an object whose keys are the node's jobs that Nomad has not seen end, or NULL on
 * failure. */
json_t *jobs_on_node(const struct node *node);
