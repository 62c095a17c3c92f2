#include "keeper/confinement.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "jailer/oom.h"
#include "keeper/pressure.h"
#include "keeper/sweep.h"

/* A jailed program's uid is the start of its range plus its keeper's pid, which no other live
 * process has. The ranges lie above those that distributions give to users and to containers. */
#define FIRST_UID 0x70000000
#define PID_LIMIT 0x400000

/* The cgroup allows this much on top of the guest's size. The memory is for the VMM and the gateway
 * with all their buffers full. They get a whole processor, since half of one throttles a guest
 * under I/O. The tasks are their main threads, KVM's threads and io_uring's workers. */
#define SPARE_MEMORY (256 * MIB)
#define SPARE_CPU_PERCENT 100
#define SPARE_TASKS 32

/* The host's and KVM's page tables grow with the guest's memory. A bake needs that memory twice,
 * because it also writes all of it to a file. */
static struct cgroup_limits limits_for(const struct keeper *keeper)
{
    const struct sandbox_spec *spec = &keeper->frozen.spec;
    uint64_t memory = spec->memory_mib * MIB;

    return (struct cgroup_limits){
        .cpu_percent = 100 * spec->cpus + SPARE_CPU_PERCENT,
        .memory_bytes = memory * (keeper->start.boot ? 2 : 1) + memory / 64 + SPARE_MEMORY,
        .tasks = 2 * spec->cpus + SPARE_TASKS, /* a restore runs two VMMs for a moment */
    };
}

int confinement_open(struct keeper *keeper, struct error *err)
{
    struct cgroup_limits limits = limits_for(keeper);

    TRY(pressure_open(keeper, limits.cpu_percent, err));
    TRY(cgroup_plan(&keeper->cgroup, sandbox_id_shorten(keeper->start.id.text).text,
                    keeper->start.in_callers_cgroup ? CGROUP_UNDER_CALLER : CGROUP_UNDER_DAYFLY,
                    err));
    TRY(sweep_note_cgroup(keeper->folder, &keeper->cgroup, err));
    return cgroup_create(&keeper->cgroup, &limits, err);
}

int confinement_allow_shadow(struct keeper *keeper, bool allowed, struct error *err)
{
    uint64_t usual = limits_for(keeper).memory_bytes;

    if (allowed)
        pressure_unthrottle();
    return cgroup_limit_memory(&keeper->cgroup, allowed ? 2 * usual - SPARE_MEMORY : usual, err);
}

int confinement_spawn(struct keeper *keeper, enum jailed_program program, struct jail *jail,
                      struct jailed_process *process, struct error *err)
{
    jail->uid = FIRST_UID + program * PID_LIMIT + (uid_t)getpid();
    jail->cgroup = &keeper->cgroup;
    jail->tasks_max = limits_for(keeper).tasks;
    jail->oom_score = program == JAILED_VMM ? pressure_oom_score(keeper) : OOM_SCORE_USUAL;
    return jail_spawn(jail, process, err);
}

int jailed_process_reap(struct jailed_process *process)
{
    int status = 0;

    pressure_unthrottle();
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    process->pid = 0;
    return status;
}

void jailed_process_kill(struct jailed_process *process)
{
    if (process->pid > 0) {
        kill(process->pid, SIGKILL);
        jailed_process_reap(process);
    }
}
