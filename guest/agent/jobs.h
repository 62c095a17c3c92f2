/* The table of jobs. A job is a detached command, whose output and exit status the agent keeps for
 * whoever comes back to it. Users know it as a started process. */
#pragma once

#include <sys/queue.h>

#include "guest/agent/follower.h"
#include "guest/agent/output_log.h"
#include "guest/agent/process.h"

/* A thread that waits for a job's output or its end. */
struct job_waiter {
    int event; /* an eventfd, which is raised at each change */
    LIST_ENTRY(job_waiter) link;
};

struct job {
    struct process_record record; /* without the figures that job_describe adds */
    char command[PROCESS_COMMAND_MAX];
    size_t command_size;
    int64_t started;
    struct output_log output;
    unsigned group_number;   /* of its cgroup, which lasts while any of its descendants does */
    uint64_t earlier_cpu_ms; /* what earlier commands have used in that cgroup */
    /* These belong to the thread that runs the job, and are NULL once it has ended. */
    struct process *process;
    const struct group *group;
    /* Only that thread uses these, and it needs no lock for them. */
    struct follower follower;
    int64_t deadline;

    LIST_HEAD(, job_waiter) waiters;
    unsigned references;
    TAILQ_ENTRY(job) link;
};

/* One lock guards the table and all its jobs. JOBS_LOCKED holds it to the end of the scope. */
bool jobs_lock(void);
void jobs_unlock(const bool *held);
#define JOBS_LOCKED AUTO(jobs_unlock) bool jobs_held = jobs_lock()

/* These two return a reference, which the caller gives back with job_release. */
struct job *job_add(struct process *process, const struct group *group,
                    const struct command *command, struct error *err);
struct job *job_find(uint32_t pid, struct error *err);
void job_release(struct job **job);

#define AUTO_JOB AUTO(job_release) struct job

/* Records the job's output until its process exits or the deadline kills it, and then reaps it.
 * `follower` may be NULL. */
void job_run(struct job *job, int64_t deadline, struct channel *follower);

/* Returns the pids of all jobs, oldest first and ending with 0, or NULL. The caller frees them. */
uint32_t *jobs_list(void);

struct process_record job_describe(const struct job *job);
