#include "guest/agent/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clone.h"
#include "base/text.h"
#include "guest/agent/reaper.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define CHILD_STACK_SIZE (16 * KIB)
/* This is more than a terminal can buffer. */
#define TERMINAL_BACKLOG (256 * KIB)

static const char entering_directory[] = "enter the directory";

/* /dev/null is kept open, because a command could delete the device node. */
static int null_device = -1;

/* The child shares the agent's memory until it calls exec or exits, and reports failures through
 * this struct. */
struct launch {
    const struct command *command;
    int streams[3];
    const char *directory; /* the last one that the child has tried to enter */
    const char *failed_step;
    int failed_errno;
};

int processes_init(struct error *err)
{
    null_device = open("/dev/null", O_RDWR | O_CLOEXEC);
    return null_device < 0 ? error_errno(err, "cannot open /dev/null") : 0;
}

/* Executes `file`. If the kernel does not know its format, this runs it as a shell script. */
static void execute_file(const char *file, const struct command *command)
{
    execve(file, command->arguments, command->environment);
    if (errno != ENOEXEC)
        return;

    size_t count = command->request.argument_count;
    char *script[count + 2];
    script[0] = "sh";
    script[1] = (char *)file;
    memcpy(script + 2, command->arguments + 1, count * sizeof *script);
    execve("/bin/sh", script, command->environment);
    errno = ENOEXEC;
}

/* Works like execvp, but searches the command's own PATH. Returns the errno value of the
 * failure. */
static int execute(const struct command *command)
{
    const char *name = command->arguments[0];
    int reason = ENOENT;

    if (!name[0] || strchr(name, '/')) {
        execute_file(name, command);
        return errno;
    }
    for (const char *folder = command->path;; folder++) {
        int length = (int)strcspn(folder, ":");
        char file[PATH_MAX];

        if (text_format(file, sizeof file, "%.*s%s%s", length, folder, length ? "/" : "", name)) {
            execute_file(file, command);
            if (errno != ENOENT && errno != ENOTDIR && access(file, F_OK) == 0)
                reason = errno;
        }
        folder += length;
        if (!*folder)
            return reason;
    }
}

static bool enter(struct launch *launch, const char *directory)
{
    launch->directory = directory;
    return !directory[0] || chdir(directory) == 0;
}

/* Returns the step that failed, or NULL. It makes raw set-id system calls, because libc's wrappers
 * would apply the change to the agent's threads too. */
static const char *prepare_child(struct launch *launch)
{
    const struct command *command = launch->command;
    const struct account *account = &command->account;
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpriority(PRIO_PROCESS, 0, 0);
    setsid();
    for (int fd = 0; fd < 3; fd++) {
        if (dup2(launch->streams[fd] >= 0 ? launch->streams[fd] : null_device, fd) < 0)
            return "connect the streams";
    }
    if (command->request.flags & EXEC_TERMINAL && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return "take the terminal";
    if ((account->uid != 0 || account->groups[0] != 0 || account->group_count > 1) &&
        (syscall(SYS_setgroups, account->group_count, account->groups) < 0 ||
         syscall(SYS_setgid, account->groups[0]) < 0 || syscall(SYS_setuid, account->uid) < 0))
        return "become the user";
    if (chdir(WORKSPACE) < 0 && chdir("/") < 0)
        return "enter the root directory";
    if (!enter(launch, command->start_directory) || !enter(launch, command->directory))
        return entering_directory;
    return NULL;
}

static _Noreturn void run_child(void *context)
{
    struct launch *launch = context;

    launch->failed_step = prepare_child(launch);
    launch->failed_errno = launch->failed_step ? errno : execute(launch->command);
    _exit(launch->failed_errno == ENOENT || launch->failed_errno == ENOTDIR ? EXIT_NOT_FOUND
                                                                            : EXIT_NOT_EXECUTABLE);
}

static int spawn(struct process *process, struct launch *launch, struct group *group,
                 struct error *err)
{
    size_t stack_size =
        ALIGN_UP(CHILD_STACK_SIZE + launch->command->request.argument_count * sizeof(char *), 16);
    AUTO_FREE void *stack = malloc(stack_size);
    pid_t pid = -1;

    /* The group was created in advance, and a command may have removed it since, so retry once. */
    for (int tries = 0; stack && tries < 2; tries++) {
        if (tries > 0)
            group_close(group);
        TRY(group_open(group, err));

        struct clone_args arguments = {
            .flags = CLONE_VFORK | CLONE_PIDFD | CLONE_INTO_CGROUP,
            .pidfd = (uintptr_t)&process->pidfd,
            .exit_signal = SIGCHLD,
            .stack = (uintptr_t)stack,
            .stack_size = stack_size,
            .cgroup = (uint64_t)group->fd,
        };
        pid = clone_sharing_memory(arguments, run_child, launch);
        if (pid >= 0 || (errno != ENOENT && errno != ENODEV))
            break;
    }
    if (pid < 0)
        return error_errno(err, "the guest cannot start a process");
    process->pid = pid;
    return 0;
}

static int open_pipe(int *ours, int *theirs, bool input)
{
    int ends[2];

    TRY(pipe2(ends, O_CLOEXEC));
    *ours = ends[input];
    *theirs = ends[!input];
    return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int open_terminal(struct process *process, int streams[3], struct window window)
{
    int master = process->outputs[0] =
        open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);

    TRY(master);
    TRY(ioctl(master, TIOCSPTLCK, &(int){0}));
    TRY(ioctl(master, TIOCSWINSZ, &(struct winsize){window.rows, window.columns}));
    TRY(process->terminal = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    for (int fd = 0; fd < 3; fd++)
        TRY(streams[fd] = fcntl(process->terminal, F_DUPFD_CLOEXEC, 0));
    return process->input = fcntl(master, F_DUPFD_CLOEXEC, 0);
}

static int open_streams(struct process *process, int streams[3], const struct command *command)
{
    const struct exec *request = &command->request;

    if (request->flags & EXEC_TERMINAL) {
        TRY(open_terminal(process, streams, request->window));
    } else {
        if (request->flags & EXEC_INPUT)
            TRY(open_pipe(&process->input, &streams[0], true));
        TRY(open_pipe(&process->outputs[0], &streams[1], false));
        TRY(open_pipe(&process->outputs[1], &streams[2], false));
    }

    /* Give the streams to the command's user, because opening /dev/stdout checks their owner. */
    for (int fd = 0; fd < 3 && command->account.uid != 0; fd++) {
        if (streams[fd] >= 0)
            TRY(fchown(streams[fd], command->account.uid, (gid_t)-1));
    }
    return 0;
}

static void launch_close(struct launch *launch)
{
    for (int fd = 0; fd < 3; fd++)
        fd_close(&launch->streams[fd]);
}

int process_start(struct process *process, const struct command *command, struct group *group,
                  struct error *err)
{
    AUTO(launch_close) struct launch launch = {command, {-1, -1, -1}};

    if (open_streams(process, launch.streams, command) < 0)
        return error_errno(err, "the guest cannot open the command's streams");
    TRY(spawn(process, &launch, group, err));
    process->exec_errno = launch.failed_errno;
    if (!launch.failed_step)
        return 0;

    process_reap(process);
    errno = launch.failed_errno;
    if (launch.failed_step == entering_directory)
        return error_errno(err, "cannot %s %s", launch.failed_step, launch.directory);
    return error_errno(err, "cannot %s", launch.failed_step);
}

struct exit process_reap(struct process *process)
{
    int status = 0;

    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    fd_close(&process->pidfd);
    if (WIFSIGNALED(status))
        return (struct exit){(uint8_t)(128 + WTERMSIG(status)), (uint8_t)WTERMSIG(status)};
    return (struct exit){(uint8_t)WEXITSTATUS(status)};
}

ssize_t process_backlog(const struct process *process, unsigned stream)
{
    if (process->outputs[stream] < 0)
        return 0;
    return process->terminal >= 0 ? (ssize_t)TERMINAL_BACKLOG
                                  : fcntl(process->outputs[stream], F_GETPIPE_SZ);
}

void process_resize(const struct process *process, struct window window)
{
    ioctl(process->outputs[0], TIOCSWINSZ, &(struct winsize){window.rows, window.columns});
}

void process_detach(struct process *process)
{
    fd_close(&process->input);
    for (size_t i = 0; i < ARRAY_LEN(process->outputs); i++) {
        if (process->outputs[i] >= 0)
            reaper_adopt_output(fd_take(&process->outputs[i]));
    }
}

void process_close(struct process *process)
{
    fd_close(&process->pidfd);
    fd_close(&process->terminal);
    process_detach(process);
}
