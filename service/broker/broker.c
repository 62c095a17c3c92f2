#include "service/broker/broker.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "service/broker/front_process.h"
#include "service/broker/overrun.h"
#include "service/broker/upkeep.h"
#include "service/nomad/cluster.h"
#include "service/nomad/sidecar_process.h"

#define RESTART_PAUSE_MS 200

struct broker {
    int listener, signals;
    int calls; /* on which the front sends a socket for each call */
    pid_t front, idler, meter, sharer;
    int64_t last_start;
};

static int start_front(struct broker *broker, struct error *err)
{
    fd_close(&broker->calls);
    broker->calls = front_start(broker->listener, settings.public_url, settings.preview_authority,
                                &broker->front, err);
    return broker->calls < 0 ? -1 : 0;
}

/* Returns 0 in the child, which has a slot and none of the broker's descriptors. */
static pid_t fork_worker(struct broker *broker)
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
    fd_close(&broker->listener);
    fd_close(&broker->signals);
    fd_close(&broker->calls);
    fd_close(&sidecar.theirs);
    usage_enter(slot);
    return 0;
}

static void take_call(struct broker *broker, bool from_node)
{
    AUTO_CLOSE int link = front_take_call(from_node ? &sidecar.ours : &broker->calls);
    struct error err;

    if (link < 0)
        return;

    pid_t pid = fork_worker(broker);
    if (pid == 0) {
        worker_serve(link, from_node);
        _exit(EXIT_SUCCESS);
    }
    if (pid < 0) {
        error_record(&err, FAULT_HOST_FULL, "the host has too many calls under way");
        link_refuse(link, &err);
    }
}

/* Returns false once it is time to stop. */
static bool take_signal(struct broker *broker)
{
    struct signalfd_siginfo info = {.ssi_signo = SIGCHLD};
    pid_t *lasting[] = {&broker->front, &broker->idler, &broker->meter, &broker->sharer,
                        &sidecar.pid};
    int status;

    if (read(broker->signals, &info, sizeof info) == sizeof info && info.ssi_signo != SIGCHLD)
        return false;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        usage_end_worker(pid);
        if (pid == broker->front || pid == sidecar.pid)
            log_warning("the %s ended with wait status %#x, and is started again",
                        pid == sidecar.pid ? "sidecar" : "front", status);
        else if (WIFSIGNALED(status))
            log_warning("a worker was ended by signal %d", WTERMSIG(status));
        for (size_t i = 0; i < ARRAY_LEN(lasting); i++)
            *lasting[i] = pid == *lasting[i] ? 0 : *lasting[i];
    }
    return true;
}

/* Returns when to try again, or NEVER. */
static int64_t revive(struct broker *broker)
{
    int64_t earliest = broker->last_start + RESTART_PAUSE_MS * NS_PER_MS;
    struct error err;

    if (broker->front > 0 && broker->idler > 0 && broker->meter > 0 &&
        (!settings.nomad_url || (broker->sharer > 0 && sidecar.pid > 0)))
        return NEVER;
    if (clock_now() < earliest)
        return earliest;
    broker->last_start = clock_now();
    if (broker->front <= 0 && start_front(broker, &err) < 0)
        log_failure(&err);
    if (broker->idler <= 0 && (broker->idler = fork_worker(broker)) == 0)
        upkeep_hibernate_idle();
    if (broker->meter <= 0 && (broker->meter = fork_worker(broker)) == 0)
        overrun_watch();
    if (settings.nomad_url && sidecar.pid <= 0 && sidecar_start(&err) < 0)
        log_failure(&err);
    if (settings.nomad_url && broker->sharer <= 0 && (broker->sharer = fork_worker(broker)) == 0)
        cluster_share_keys();
    return broker->last_start;
}

int broker_run(int listener, struct error *err)
{
    struct broker broker = {listener, .calls = -1};
    sigset_t handled;

    sigemptyset(&handled);
    sigaddset(&handled, SIGCHLD);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGTERM);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    if ((broker.signals = signalfd(-1, &handled, SFD_CLOEXEC)) < 0)
        return error_errno(err, "cannot watch for signals");
    TRY(start_front(&broker, err));
    if (fork_worker(&broker) == 0) {
        templates_prepare();
        _exit(EXIT_SUCCESS);
    }

    for (;;) {
        int timeout = deadline_to_timeout(revive(&broker));
        struct pollfd waits[] = {
            {broker.signals, POLLIN}, {broker.calls, POLLIN}, {sidecar.ours, POLLIN}};

        poll(waits, ARRAY_LEN(waits), timeout);
        if (waits[0].revents && !take_signal(&broker))
            return 0;
        if (waits[1].revents)
            take_call(&broker, false);
        if (waits[2].revents)
            take_call(&broker, true);
    }
}
