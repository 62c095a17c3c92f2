#include "guest/agent/reaper.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

static int events = -1;
static int child_signals = -1;

static int watch(int fd)
{
    return epoll_ctl(events, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

int reaper_open(struct error *err)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigprocmask(SIG_BLOCK, &set, NULL);
    events = epoll_create1(EPOLL_CLOEXEC);
    child_signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    return watch(child_signals) < 0 ? error_errno(err, "cannot watch for orphans") : 0;
}

void reaper_adopt_output(int fd)
{
    if (watch(fd) < 0)
        close(fd);
}

void reaper_run(void)
{
    static char discarded[64 * KIB];

    for (;;) {
        struct epoll_event event;

        if (epoll_wait(events, &event, 1, -1) != 1)
            continue;

        ssize_t count = read(event.data.fd, discarded, sizeof discarded);
        if (event.data.fd == child_signals) {
            /* Orphans become children of this thread. __WNOTHREAD leaves the commands alone, since
             * each is a child of the thread that runs it. */
            while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0)
                continue;
        } else if (count == 0 || (count < 0 && errno != EAGAIN)) {
            epoll_ctl(events, EPOLL_CTL_DEL, event.data.fd, NULL);
            close(event.data.fd);
        }
    }
}
