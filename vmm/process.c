#include "vmm/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/json.h"
#include "vmm/console.h"

#define DESCRIPTORS_EXPECTED 512
#define STACK_SIZE (256 * KIB)

/* The status that Firecracker exits with after each of these signals. */
static const int statuses[] = {
    [SIGBUS] = 149, [SIGSEGV] = 150, [SIGXCPU] = 154, [SIGHUP] = 156, [SIGILL] = 157,
};

static void exit_by_signal(int number)
{
    console_restore_terminal();
    _exit(statuses[number]);
}

void process_prepare(void)
{
    sigset_t none;

    /* An inherited mask could block the signal that pauses a vCPU. */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    signal(SIGIO, SIG_IGN); /* sent when another process opens a file that the VMM has leased */
    for (int number = 1; number < (int)ARRAY_LEN(statuses); number++) {
        if (statuses[number])
            sigaction(number, &(struct sigaction){.sa_handler = exit_by_signal}, NULL);
    }

    json_seed();

    /* Grow the descriptor table now. Once threads exist, that waits for an RCU grace period. */
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, DESCRIPTORS_EXPECTED - 1));
}

void process_never_wait_for_stdout(void)
{
    struct stat output;

    if (fstat(STDOUT_FILENO, &output) == 0 &&
        (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode)))
        fcntl(STDOUT_FILENO, F_SETFL, O_NONBLOCK);
}

int process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, int signal,
                         struct error *err)
{
    AUTO(pthread_attr_destroy) pthread_attr_t attributes;
    sigset_t blocked;

    sigfillset(&blocked);
    if (signal)
        sigdelset(&blocked, signal);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_attr_setsigmask_np(&attributes, &blocked)
                ?: pthread_create(thread, &attributes, run, argument);
    return errno ? error_errno(err, "cannot start a thread") : 0;
}
