#include "keeper/task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "keeper/keeper.h"

static void reap(struct job *job)
{
    TEMP_FAILURE_RETRY(waitpid(job->pid, NULL, 0));
    loop_drop(&job->keeper->loop, &job->report);
    job->pid = 0;
}

static void on_report(struct watch *watch, uint32_t events)
{
    struct job *job = CONTAINER_OF(watch, struct job, report);
    struct error outcome;

    (void)events;
    if (io_read(watch->fd, &outcome, sizeof outcome) != sizeof outcome)
        error_record(&outcome, EIO, "the process that was writing it has been killed");
    reap(job);
    job->done(job->keeper, outcome.code ? &outcome : NULL);
}

static _Noreturn void run(struct job *job, pid_t parent, struct fd_list *needed, int report)
{
    struct error outcome = {0};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    needed->fds[needed->count++] = report;
    fd_list_close_others(needed);

    bool failed = job->work(job->keeper, &outcome) < 0;
    outcome.code = failed ? outcome.code ?: EIO : 0;
    _exit(io_write(report, &outcome, sizeof outcome) < 0);
}

int job_start(struct job *job, struct fd_list needed, struct error *err)
{
    pid_t parent = getpid(), pid = -1;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start a process");

    AUTO_CLOSE int report = ends[1];
    job->report = (struct watch){ends[0], on_report};
    if (loop_watch(&job->keeper->loop, &job->report, EPOLLIN) < 0 || (pid = fork()) < 0) {
        error_record_errno(err, "cannot start a process");
        loop_drop(&job->keeper->loop, &job->report);
        return -1;
    }
    if (pid == 0)
        run(job, parent, &needed, report);
    job->pid = pid;
    return 0;
}

void job_cancel(struct job *job)
{
    if (job->pid > 0) {
        kill(job->pid, SIGKILL);
        reap(job);
    }
}
