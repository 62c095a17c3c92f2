#include "base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#define EXTRA_FD 3

/* `output` and `extra` are copied before the child's stdio is set up. If the caller has closed its
 * own stdio, they may have the numbers 0 to 2, and would be overwritten. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, const struct spawn *spawn)
{
    int spare = MAX(MAX(spawn->output, spawn->extra), EXTRA_FD) + 1;
    int failed = 0;

    if (spawn->output >= 0)
        failed |= posix_spawn_file_actions_adddup2(actions, spawn->output, spare);
    if (spawn->extra >= 0)
        failed |= posix_spawn_file_actions_adddup2(actions, spawn->extra, EXTRA_FD);
    failed |= posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        failed |= posix_spawn_file_actions_adddup2(actions, spawn->output >= 0 ? spare : 0, fd);
    return failed |
           posix_spawn_file_actions_addclosefrom_np(actions, EXTRA_FD + (spawn->extra >= 0));
}

pid_t spawn_start(const struct spawn *spawn, struct error *err)
{
    AUTO(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    AUTO(posix_spawnattr_destroy) posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid = -1;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    errno = plan_descriptors(&actions, spawn);
    if (errno == 0)
        errno = posix_spawnp(&pid, spawn->arguments[0], &actions, &attributes, spawn->arguments,
                             spawn->environment);
    return errno ? error_errno(err, "cannot start %s", spawn->arguments[0]) : pid;
}

int spawn_reap(pid_t pid)
{
    int status = 0;

    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status;
}
