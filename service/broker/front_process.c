#include "service/broker/front_process.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "base/socket.h"
#include "base/text.h"
#include "jailer/jail.h"
#include "service/broker/settings.h"
#include "service/front/limits.h"
#include "store/home.h"

/* The front's uid is this number plus the broker's pid. The range follows those of the VMMs and the
 * gateways. */
#define FRONT_FIRST_UID 0x70800000

/* Raises the hard limit on open files to `wanted` if need be. Returns `wanted`, or the current
 * limit if that cannot be raised. */
static uint64_t allow_open_files(uint64_t wanted)
{
    struct rlimit limit = {wanted, wanted};

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max >= wanted ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_cur, wanted}) == 0)
        return wanted;
    return limit.rlim_max;
}

int front_start(int listener, pid_t *pid, struct error *err)
{
    static const struct cgroup our_own;
    AUTO_CLOSE int program = installed_open(INSTALLED_HELPER("front"), err);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct jailed_process front = {.pidfd = -1};
    AUTO_CLOSE int theirs = -1;
    char closed[8];

    TRY(program);
    text_format(closed, sizeof closed, "%u", (unsigned)settings.closed_crossings);

    AUTO_CLOSE int ours = socket_pair(SOCK_SEQPACKET, &theirs, err);
    TRY(ours);

    int fds[] = {nothing, nothing,
                 STDERR_FILENO, [FRONT_LISTENER] = listener, [FRONT_BROKER] = theirs};
    struct jail jail = {
        program,
        (char *[]){"dayfly-front", (char *)settings.public_url, (char *)settings.preview_authority,
                   closed, NULL},
        fds,
        ARRAY_LEN(fds),
        FRONT_FIRST_UID + (uid_t)getpid(),
        &our_own,
        .tasks_max = 2 * FRONT_CLIENTS_MAX + 8,
        .open_files_max = allow_open_files(4 * FRONT_CLIENTS_MAX + 64),
        .file_size_max = RLIM_INFINITY, /* its log may be a file */
    };
    int result = jail_spawn(&jail, &front, err);

    fd_close(&front.pidfd);
    TRY(result);
    *pid = front.pid;
    return fd_take(&ours);
}

int front_take_call(int *calls)
{
    AUTO(fd_list_close) struct fd_list sent = {0};

    if (socket_receive(*calls, &(char){0}, 1, &sent) == 0)
        fd_close(calls);
    return sent.count == 1 ? fd_take(&sent.fds[0]) : -1;
}
