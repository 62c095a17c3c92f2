/* Each sandbox is a Nomad job of its own: a copy of the operator's, with the sandbox's size. A
 * dispatch could not change that, nor ask for the parent's node. */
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

/* What is to be placed. */
struct job_request {
    const char *owner;
    struct sandbox_spec spec; /* without labels */
    enum locality locality;
    json_t *excluded; /* the ids of nodes; may be NULL */
};

struct allocation {
    struct sandbox_id id;
    struct node node;
    char evaluation[NOMAD_ID_SIZE]; /* empty until its job is registered */
};

/* Registers a job for each allocation's id, and waits until Nomad has chosen their nodes. Without
 * room for all it is FAULT_HOST_FULL. After any failure the caller removes them. */
int jobs_place(const struct job_request *request, struct allocation *allocations, size_t count);

/* On the node that Nomad has chosen: waits for a job's berth. Returns NULL on failure. */
dayfly_berth *job_enter_berth(const char *id);

/* Removes a sandbox's job, which ends that if it still runs. */
int job_remove(const char *id);

/* What Nomad remembers of a sandbox. */
struct job_status {
    struct sandbox_id id; /* empty if the cluster's key has changed since */
    char owner[16], node_id[NOMAD_ID_SIZE];
    struct sandbox_spec spec; /* without labels */
    uint64_t created;
    bool ended; /* its allocation has, as when it was hibernated */
};

/* FAULT_NOT_FOUND if there is no such job, or it has not been placed. */
int job_read_status(const char *job, struct job_status *status);

/* An object whose keys are the jobs that have not been seen to end on that node; or NULL. */
json_t *jobs_on_node(const struct node *node);
