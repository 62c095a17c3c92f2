/* dayfly-jailer confines a VMM. It has the flags and the directory layout of Firecracker's
 * jailer. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "jailer/program/launch.h"
#include "jailer/program/placement.h"

/* Orchestrators read the first line to learn which flags they may use. */
static void print_version(void)
{
    const char *rest = text_after(program_invocation_short_name, "jailer");

    if (rest && (rest[0] == '\0' || rest[0] == '-'))
        puts("Jailer v" FIRECRACKER_VERSION "\n");
    puts("Dayfly jailer v" DAYFLY_VERSION);
}

/* Closes all descriptors except stdin, stdout and stderr, and returns a descriptor for /dev/null.
 * If one of those three is closed, it is opened on /dev/null too. Otherwise a file that the program
 * opens would take its number and become the console. */
static int reset_descriptors(struct error *err)
{
    int null;

    if (close_range(STDERR_FILENO + 1, UINT_MAX, 0) < 0)
        return error_errno(err, "cannot close the inherited descriptors");
    do {
        null = open("/dev/null", O_RDWR);
    } while (null >= 0 && null <= STDERR_FILENO);
    if (null < 0 || fcntl(null, F_SETFD, FD_CLOEXEC) < 0)
        return error_errno(err, "cannot open /dev/null");
    return null;
}

static int join_network(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0 && setns(fd, CLONE_NEWNET) == 0)
        return 0;
    if (errno == EINVAL)
        return error_set(err, EINVAL, "%.300s is not a network namespace", path);
    return error_errno(err, "cannot join the network namespace %.300s", path);
}

/* All checks that can be made in advance come before anything is created. The root is populated
 * before the cgroups are entered, so that they are not charged for the copy of the program, and
 * cannot forbid the device nodes. */
static int run(const struct options *options, struct error *err)
{
    AUTO(placement_close) struct placement placement = {0};
    AUTO(root_close) struct root root = ROOT_INIT;
    struct launch launch = {.options = options,
                            .root = &root,
                            .started_ns = clock_now(),
                            .cpu_ns = -clock_ns(CLOCK_PROCESS_CPUTIME_ID)};

    TRY(launch.null = reset_descriptors(err));
    TRY(root_plan(&root, options->exec_file, err));
    TRY(placement_plan(&placement, options, root.name, "/proc/self/mounts", err));
    if (options->netns)
        TRY(join_network(options->netns, err));

    TRY(root_create(&root, options, err));
    TRY(placement_enter(&placement, err));
    TRY(root_enter(&root, err));
    return launch_program(&launch, err);
}

int main(int argc, char **argv)
{
    struct options options;
    struct error err;

    log_init("dayfly-jailer", LOG_INFO);
    if (options_parse(&options, argv + 1, (size_t)MAX(argc - 1, 0), &err) < 0) {
        error_record_hint(&err, "see \"dayfly-jailer --help\"");
    } else if (options.action != OPTIONS_RUN) {
        print_version();
        if (options.action == OPTIONS_HELP)
            options_print_help();
        return EXIT_SUCCESS;
    } else if (run(&options, &err) == 0) {
        /* A sanitizer's exit handler would need /proc, which the root lacks. */
        _exit(EXIT_SUCCESS);
    } else if (geteuid() != 0 && (err.code == EPERM || err.code == EACCES)) {
        error_record_hint(&err, "run it as root");
    }
    log_failure(&err);
    _exit(EXIT_FAILURE);
}
