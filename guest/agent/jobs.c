#include "guest/agent/jobs.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/agent/oom.h"

/* Of the jobs that have ended, this many are kept, with this much output in all. */
#define ENDED_MAX 256
#define ENDED_OUTPUT_MAX (16 * MIB)
#define READ_SIZE (16 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A job moves to the end when it exits, so those that have ended are in the order of their ends. */
static TAILQ_HEAD(job_list, job) jobs = TAILQ_HEAD_INITIALIZER(jobs);

bool jobs_lock(void)
{
    return pthread_mutex_lock(&lock) == 0;
}

void jobs_unlock(const bool *held)
{
    (void)held;
    pthread_mutex_unlock(&lock);
}

static void unreference(struct job *job)
{
    if (job && --job->references == 0) {
        output_log_close(&job->output);
        free(job);
    }
}

void job_release(struct job **job)
{
    JOBS_LOCKED;

    unreference(*job);
}

static void forget(struct job *job)
{
    TAILQ_REMOVE(&jobs, job, link);
    unreference(job);
}

static struct job *look_up(uint32_t pid)
{
    struct job *job = TAILQ_FIRST(&jobs);

    while (job && job->record.pid != pid)
        job = TAILQ_NEXT(job, link);
    return job;
}

struct job *job_find(uint32_t pid, struct error *err)
{
    JOBS_LOCKED;
    struct job *job = look_up(pid);

    if (job)
        job->references++;
    else
        error_record(err, ENOENT, "there is no started process %u", pid);
    return job;
}

/* Keeps as much of the arguments as fits, each with its NUL. */
static void keep_command(struct job *job, char *const *arguments)
{
    for (; *arguments && job->command_size < sizeof job->command; arguments++) {
        size_t length = strnlen(*arguments, sizeof job->command - job->command_size - 1);

        memcpy(job->command + job->command_size, *arguments, length);
        job->command_size += length + 1;
    }
}

struct job *job_add(struct process *process, const struct group *group,
                    const struct command *command, struct error *err)
{
    struct job *job = calloc(1, sizeof *job);

    if (!job) {
        error_record_errno(err, "the guest cannot keep the process");
        return NULL;
    }
    job->references = 1;
    if (output_log_open(&job->output, err) < 0) {
        unreference(job);
        return NULL;
    }
    job->record = (struct process_record){
        (uint32_t)process->pid,
        PROCESS_RUNNING | (process->terminal >= 0 ? PROCESS_TERMINAL : 0),
        .started_ns = clock_ns(CLOCK_REALTIME),
    };
    job->started = clock_now();
    job->process = process;
    job->group = group;
    job->group_number = group->number;
    job->earlier_cpu_ms = group_cpu_ms(group);
    keep_command(job, command->arguments);

    JOBS_LOCKED;
    struct job *namesake = look_up(job->record.pid);
    if (namesake)
        forget(namesake);
    job->references++;
    TAILQ_INSERT_TAIL(&jobs, job, link);
    return job;
}

static int by_start(const void *one, const void *other)
{
    int64_t first = look_up(*(const uint32_t *)one)->started;
    int64_t second = look_up(*(const uint32_t *)other)->started;

    return (first > second) - (first < second);
}

uint32_t *jobs_list(void)
{
    JOBS_LOCKED;
    size_t count = 0;

    for (const struct job *job = TAILQ_FIRST(&jobs); job; job = TAILQ_NEXT(job, link))
        count++;

    uint32_t *pids = calloc(count + 1, sizeof *pids), *next = pids;
    if (!pids)
        return NULL;
    for (const struct job *job = TAILQ_FIRST(&jobs); job; job = TAILQ_NEXT(job, link))
        *next++ = job->record.pid;
    qsort(pids, count, sizeof *pids, by_start);
    return pids;
}

static struct process_record describe_locked(const struct job *job)
{
    struct process_record record = job->record;

    if (job->process) {
        record.duration_ms = (uint64_t)((clock_now() - job->started) / NS_PER_MS);
        record.cpu_ms = MAX(group_cpu_ms(job->group), job->earlier_cpu_ms) - job->earlier_cpu_ms;
    }
    record.output_start = job->output.start;
    record.output_end = job->output.end;
    return record;
}

struct process_record job_describe(const struct job *job)
{
    JOBS_LOCKED;

    return describe_locked(job);
}

static void wake_waiters(const struct job *job)
{
    for (const struct job_waiter *one = LIST_FIRST(&job->waiters); one; one = LIST_NEXT(one, link))
        event_raise(one->event);
}

static void log_output(struct job *job, unsigned stream, const uint8_t *data, ssize_t count)
{
    bool has_ended = count == 0 || (count < 0 && errno != EAGAIN);
    JOBS_LOCKED;

    if (has_ended)
        fd_close(&job->process->outputs[stream]);
    if (count > 0) {
        output_log_append(&job->output, stream == 1, data, (size_t)count);
        wake_waiters(job);
    }
}

/* Moves one read's worth of a stream into the log and to the follower, and returns the number of
 * bytes. */
static size_t record_output(struct job *job, unsigned stream)
{
    uint8_t data[READ_SIZE];
    ssize_t count = read(job->process->outputs[stream], data, sizeof data);

    log_output(job, stream, data, count);
    if (count <= 0)
        return 0;
    follower_send(&job->follower, stream == 0 ? FRAME_STDOUT : FRAME_STDERR, data, (size_t)count,
                  job->deadline);
    return (size_t)count;
}

/* Returns false if the deadline came before the process had exited. */
static bool record_until_exit(struct job *job)
{
    const struct process *process = job->process;

    while (clock_now() < job->deadline) {
        struct pollfd waits[] = {
            {process->outputs[0], POLLIN}, {process->outputs[1], POLLIN}, {process->pidfd, POLLIN}};

        poll(waits, ARRAY_LEN(waits),
             deadline_to_timeout(MIN(job->deadline, job->follower.heartbeat_due)));
        if (waits[2].revents)
            return true;
        for (unsigned stream = 0; stream < 2; stream++) {
            if (waits[stream].revents)
                record_output(job, stream);
        }
        follower_tend(&job->follower, job->deadline);
    }
    return io_wait(process->pidfd, POLLIN, 0) > 0;
}

static void record_backlog(struct job *job)
{
    for (unsigned stream = 0; stream < 2; stream++) {
        ssize_t left = process_backlog(job->process, stream);

        for (size_t count; left > 0 && (count = record_output(job, stream)) > 0;)
            left -= (ssize_t)count;
    }
}

static void trim_ended(void)
{
    uint64_t count = 0, bytes = 0;

    for (struct job *job = TAILQ_LAST(&jobs, job_list), *older; job; job = older) {
        older = TAILQ_PREV(job, job_list, link);
        if (job->process)
            continue;
        bytes += job->output.end - job->output.start;
        if (++count > ENDED_MAX)
            forget(job);
        else if (bytes > ENDED_OUTPUT_MAX)
            output_log_close(&job->output);
    }
}

/* The process is reaped under the lock, so that no signal can reach a later one with its pid. */
static struct exit reap(struct job *job, bool timed_out)
{
    struct process *process = job->process;
    JOBS_LOCKED;

    job->record = describe_locked(job);
    job->record.flags &= ~(uint32_t)PROCESS_RUNNING;
    job->record.exit = process_reap(process);
    job->record.exit.timed_out = timed_out;
    job->record.exit.out_of_memory = oom_explains(job->record.exit, process->pid, job->started);
    job->process = NULL;
    job->group = NULL;
    wake_waiters(job);
    TAILQ_REMOVE(&jobs, job, link);
    TAILQ_INSERT_TAIL(&jobs, job, link);
    trim_ended();
    return job->record.exit;
}

void job_run(struct job *job, int64_t deadline, struct channel *follower)
{
    job->follower = follower_start(follower);
    job->deadline = deadline;

    bool timed_out = !record_until_exit(job);
    if (timed_out) {
        kill(job->process->pid, SIGKILL);
        group_kill_members(job->group_number);
        io_wait(job->process->pidfd, POLLIN, NEVER);
    }
    job->deadline = NEVER;
    record_backlog(job);

    struct exit exit = reap(job, timed_out);
    follower_send(&job->follower, FRAME_EXIT, &exit, sizeof exit, NEVER);
}
