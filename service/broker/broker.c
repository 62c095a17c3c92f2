#include "service/broker/broker.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "service/broker/front_process.h"
#include "service/broker/overrun.h"
#include "service/broker/placement.h"

#define RESTART_PAUSE_MS 200
#define CHILDREN_MAX 5

struct settings settings = {.idle_ms = 300000, .sandboxes_max = 1000, .memory_reserve_mib = 256};

static struct {
    int listener, signals;
    struct child *children[CHILDREN_MAX + 1]; /* ends with NULL */
    int64_t last_start;
} broker;

static int start_front(struct child *front, struct error *err)
{
    fd_close(&front->calls);
    return front->calls = front_start(broker.listener, &front->pid, err);
}

/* Forks a worker, and returns what fork() does. The child gets a slot in the usage table, and
 * closes the broker's own descriptors. */
static pid_t fork_worker(void)
{
    pid_t parent = getpid();
    int slot = usage_take_slot();
    pid_t pid = slot < 0 ? -1 : fork();
    sigset_t none;

    if (pid > 0)
        usage_set_worker(slot, pid);
    if (pid != 0)
        return pid;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    fd_close(&broker.listener);
    fd_close(&broker.signals);
    for (struct child **child = broker.children; *child; child++)
        fd_close((*child)->is_for_nodes ? &(*child)->other_end : &(*child)->calls);
    usage_enter(slot);
    return 0;
}

static pid_t start_worker(void (*work)(void))
{
    pid_t pid = fork_worker();

    if (pid == 0) {
        work();
        _exit(EXIT_SUCCESS);
    }
    return pid;
}

static void take_call(struct child *source)
{
    AUTO_CLOSE int link = front_take_call(&source->calls);
    struct error err;

    if (link < 0)
        return;

    pid_t pid = fork_worker();
    if (pid == 0) {
        worker_serve(link, source->is_for_nodes);
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0) {
        error_record(&err, FAULT_HOST_FULL, "the host has too many calls under way");
        link_refuse(link, &err);
    }
}

static void note_exit(pid_t pid, int status)
{
    struct child **child = broker.children;

    usage_end_worker(pid);
    while (*child && (*child)->pid != pid)
        child++;
    if (*child)
        (*child)->pid = 0;
    if (*child && (*child)->name)
        log_warning("the %s ended with wait status %#x, and is started again", (*child)->name,
                    status);
    else if (WIFSIGNALED(status))
        log_warning("a worker was ended by signal %d", WTERMSIG(status));
}

/* Returns false once it is time to stop. */
static bool take_signal(void)
{
    struct signalfd_siginfo info = {.ssi_signo = SIGCHLD};
    int status;

    if (read(broker.signals, &info, sizeof info) == sizeof info && info.ssi_signo != SIGCHLD)
        return false;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        note_exit(pid, status);
    return true;
}

/* Starts the children that are not running. Returns when to try again, or NEVER. */
static int64_t restart_children(void)
{
    int64_t earliest = broker.last_start + RESTART_PAUSE_MS * NS_PER_MS, next = NEVER;
    struct error err;

    for (struct child **each = broker.children, *child; (child = *each); each++) {
        if (child->pid > 0)
            continue;
        if (clock_now() < earliest)
            return earliest;
        next = broker.last_start = clock_now();
        if (child->work)
            child->pid = start_worker(child->work);
        else if (child->start(child, &err) < 0)
            log_failure(&err);
    }
    return next;
}

/* Waits for a signal or a call. Returns false once it is time to stop. */
static bool turn(void)
{
    int timeout = deadline_to_timeout(restart_children());
    struct pollfd waits[1 + CHILDREN_MAX] = {{broker.signals, POLLIN}};
    size_t count = 0;

    for (; broker.children[count]; count++)
        waits[1 + count] = (struct pollfd){broker.children[count]->calls, POLLIN};
    poll(waits, 1 + count, timeout);
    if (waits[0].revents && !take_signal())
        return false;
    for (size_t i = 0; i < count; i++) {
        if (waits[1 + i].revents)
            take_call(broker.children[i]);
    }
    return true;
}

int broker_run(int listener, struct error *err)
{
    static struct child own[] = {{.name = "front", .start = start_front, .calls = -1},
                                 {upkeep_run, .calls = -1},
                                 {overrun_watch, .calls = -1}};

    for (size_t i = 0; i < CHILDREN_MAX; i++)
        broker.children[i] =
            i < ARRAY_LEN(own) ? &own[i] : settings.placement->children[i - ARRAY_LEN(own)];
    broker.listener = listener;
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    if ((broker.signals = io_catch_signals((int[]){SIGCHLD, SIGINT, SIGTERM, 0})) < 0)
        return error_errno(err, "cannot watch for signals");
    TRY(start_front(&own[0], err));
    start_worker(templates_prepare);
    while (turn())
        continue;
    return 0;
}
