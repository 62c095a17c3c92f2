/* Each sandbox is a Nomad job of its own: a copy of the operator's, with the sandbox's size. A
 * dispatch could not change that, nor ask for the parent's node. */
#pragma once

#include "service/nomad/nomad.h"
#include "store/home.h"
#include "store/registry.h"

#define JOB_PATTERN "dayfly-sandbox"

enum nearness {
    ANYWHERE,
    HERE_IF_ROOM,
    ONLY_HERE,
};

/* What is to be placed. */
struct order {
    const char *owner;
    char template_name[HOME_NAME_MAX + 1];
    uint64_t cpus, memory_mib, disk_mib;
    enum nearness nearness;
    json_t *shunned; /* the ids of nodes; may be NULL */
};

struct seat {
    struct sandbox_id id;
    struct node node;
    char evaluation[NOMAD_ID_SIZE]; /* empty until its job is registered */
};

/* Registers a job for each seat's id, and waits until Nomad has chosen their nodes. Without room
 * for all it is FAULT_HOST_FULL. After any failure the caller removes them. */
int jobs_place(const struct order *order, struct seat *seats, size_t count);

/* On the node that Nomad has chosen: waits for a job's berth, and adds it to this process's. */
int job_enter_berth(const char *id);

/* Removes a sandbox's job, which ends that if it still runs. */
int job_remove(const char *id);

/* What Nomad remembers of a sandbox. */
struct trace {
    struct sandbox_id id; /* empty if the cluster's key has changed since */
    char owner[16], node_id[NOMAD_ID_SIZE];
    struct order order; /* only its template and its size */
    uint64_t created;
    bool ended; /* its allocation has, as when it was hibernated */
};

/* FAULT_NOT_FOUND if there is no such job, or it has not been placed. */
int job_trace(const char *job, struct trace *trace);

/* An object whose keys are the jobs that have not been seen to end on that node; or NULL. */
json_t *jobs_on_node(const struct node *node);
