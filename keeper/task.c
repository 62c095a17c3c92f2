#include "keeper/task.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "keeper/keeper.h"

static void reap(struct task *task)
{
    TEMP_FAILURE_RETRY(waitpid(task->pid, NULL, 0));
    loop_drop(&task->keeper->loop, &task->report);
    task->pid = 0;
}

static void on_report(struct watch *watch, uint32_t events)
{
    struct task *task = CONTAINER_OF(watch, struct task, report);
    struct error outcome;

    (void)events;
    if (io_read(watch->fd, &outcome, sizeof outcome) != sizeof outcome)
        error_record(&outcome, EIO, "the process that was writing it has been killed");
    reap(task);
    task->done(task->keeper, outcome.code ? &outcome : NULL);
}

static _Noreturn void run(struct task *task, pid_t parent, struct fd_list *needed, int report)
{
    struct error outcome = {0};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    needed->fds[needed->count++] = report;
    fd_list_close_others(needed);

    bool failed = task->work(task->keeper, &outcome) < 0;
    outcome.code = failed ? outcome.code ?: EIO : 0;
    _exit(io_write(report, &outcome, sizeof outcome) < 0);
}

int task_start(struct task *task, struct fd_list needed, struct error *err)
{
    pid_t parent = getpid(), pid = -1;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start a process");

    AUTO_CLOSE int report = ends[1];
    task->report = (struct watch){ends[0], on_report};
    if (loop_watch(&task->keeper->loop, &task->report, EPOLLIN) < 0 || (pid = fork()) < 0) {
        error_record_errno(err, "cannot start a process");
        loop_drop(&task->keeper->loop, &task->report);
        return -1;
    }
    if (pid == 0)
        run(task, parent, &needed, report);
    task->pid = pid;
    return 0;
}

void task_cancel(struct task *task)
{
    if (task->pid > 0) {
        kill(task->pid, SIGKILL);
        reap(task);
    }
}
