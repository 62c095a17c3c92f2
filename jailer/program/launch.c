#include "jailer/program/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/cgroup.h"

static int execute(const struct launch *launch, struct error *err)
{
    const struct options *options = launch->options;
    int64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    struct {
        char *flag;
        int64_t ns;
        char text[24];
    } times[] = {
        {"--start-time-us", launch->started_ns},
        {"--start-time-cpu-us", cpu_ns},
        {"--parent-cpu-time-us", launch->cpu_ns + cpu_ns},
    };
    char path[NAME_MAX + sizeof "/"];
    char *arguments[3 + 2 * ARRAY_LEN(times) + OPTIONS_FORWARDED_MAX + 1] = {path, "--id",
                                                                             (char *)options->id};
    char **next = arguments + 3;

    text_format(path, sizeof path, "/%s", launch->root->name);
    for (size_t i = 0; i < ARRAY_LEN(times); i++) {
        text_format(times[i].text, sizeof times[i].text, "%" PRId64, times[i].ns / NS_PER_US);
        *next++ = times[i].flag;
        *next++ = times[i].text;
    }
    memcpy(next, options->forwarded, options->forwarded_count * sizeof *next);

    TRY(confine_resources(options->limits, options->limit_count, err));
    TRY(confine_user(options->uid, options->gid, err));
    execve(path, arguments, (char *[]){NULL});
    error_record_errno(err, "cannot execute %s in the jail", path);
    if (err->code == ENOENT)
        return error_hint(err, "the program must be linked statically");
    if (err->code == EACCES)
        return error_hint(err, "check its mode, and that the jail is not on a noexec mount");
    return -1;
}

/* A child's CPU clock starts at zero, so this first adds the time used so far to `cpu_ns`. */
static pid_t start_child(struct launch *launch, uint64_t flags, struct error *err)
{
    static const struct cgroup no_cgroup;
    bool is_child;

    launch->cpu_ns += clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    return cgroup_fork(&no_cgroup, flags, NULL, &is_child, err);
}

_Noreturn static void report_and_exit(int parent, const struct error *err)
{
    io_write(parent, err, sizeof *err);
    _exit(EXIT_FAILURE);
}

/* Reads the child's error, if it sends one. If the exec succeeds, the channel closes without any
 * data. */
static int await_report(int channel, pid_t child, struct error *err)
{
    if (io_read(channel, err, sizeof *err) != sizeof *err)
        return 0;
    waitpid(child, NULL, 0);
    return -1;
}

/* When a session leader exits, the kernel sends SIGHUP to its terminal's foreground processes. So
 * if the parent is one, the child starts a new session. */
static int detach(const struct launch *launch, bool parent_leads_session, struct error *err)
{
    if (!launch->options->daemonize)
        return parent_leads_session && setsid() < 0 ? error_errno(err, "cannot start a session")
                                                    : 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (dup2(launch->null, fd) < 0)
            return error_errno(err, "cannot redirect to /dev/null");
    }
    return 0;
}

/* Only the parent knows the child's PID as the host sees it. The child waits until that is
 * written, so no program runs without its PID file. */
static int execute_in_child(struct launch *launch, struct error *err)
{
    bool leads_session = getsid(0) == getpid();
    int ends[2];
    char go = 0;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start a process");

    AUTO_CLOSE int to_child = ends[0], to_parent = ends[1];
    pid_t child = start_child(launch, launch->options->new_pid_ns ? CLONE_NEWPID : 0, err);
    TRY(child);
    if (child == 0) {
        fd_close(&to_child);
        if (io_read(to_parent, &go, 1) != 1)
            _exit(EXIT_FAILURE);
        if (detach(launch, leads_session, err) == 0)
            execute(launch, err);
        report_and_exit(to_parent, err);
    }
    fd_close(&to_parent);
    TRY(root_write_pid(launch->root, child, err));
    if (send(to_child, &go, 1, MSG_NOSIGNAL) < 0)
        return error_errno(err, "the jail's process ended before it could start");
    return await_report(to_child, child, err);
}

/* An intermediate process starts a new session and exits. The program is therefore not a session
 * leader, and can never acquire a controlling terminal. */
static int execute_as_daemon(struct launch *launch, struct error *err)
{
    int ends[2], status;

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start a process");

    AUTO_CLOSE int reports = ends[0], report = ends[1];
    signal(SIGCHLD, SIG_DFL);
    pid_t child = start_child(launch, 0, err);
    TRY(child);
    if (child == 0) {
        if (setsid() < 0)
            error_record_errno(err, "cannot start a session");
        else if (execute_in_child(launch, err) == 0)
            _exit(EXIT_SUCCESS);
        report_and_exit(report, err);
    }
    fd_close(&report);
    TRY(await_report(reports, child, err));
    if (waitpid(child, &status, 0) < 0 || status != 0)
        return error_set(err, ECHILD, "the jailer was killed as it went into the background");
    return 0;
}

int launch_program(struct launch *launch, struct error *err)
{
    if (launch->options->daemonize)
        return execute_as_daemon(launch, err);
    if (launch->options->new_pid_ns)
        return execute_in_child(launch, err);
    TRY(root_write_pid(launch->root, getpid(), err));
    return execute(launch, err);
}
