/* dayfly-vmm: runs one virtual machine. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "vmm/api/routes.h"
#include "vmm/paths.h"

/* Firecracker's exit statuses. */
#define EXIT_BAD_CONFIGURATION 152
#define EXIT_BAD_ARGUMENTS 153

#define DESCRIPTORS_EXPECTED 512

static const char usage[] =
    "Usage: dayfly-vmm [OPTION]...\n"
    "Runs one virtual machine. The guest's console is on stdin and stdout.\n"
    "\n"
    "  --api-sock PATH     the control socket (default /run/firecracker.socket)\n"
    "  --config-file PATH  boot the machine that this JSON file describes\n"
    "  --no-api            have no control socket; needs --config-file\n"
    "  --no-seccomp        install no seccomp filters, which is unsafe\n"
    "  --id NAME           the name that the API reports\n"
    "  --level LEVEL       Off, Error, Warning, Info (the default) or Debug\n"
    "  --kvm PATH          the KVM device (default /dev/kvm)\n"
    "  --version, --help\n"
    "\n"
    "Any PATH may be fd:N, for a descriptor that is inherited.\n"
    "\n"
    "Example:\n"
    "  dayfly-vmm --no-api --config-file machine.json\n";

struct options {
    const char *api_socket, *config_file, *id, *kvm;
    bool no_api, no_seccomp;
};

static int set_level(const char *name, struct error *err)
{
    static const char *const names[] = {"Off", "Error", "Warning", "Info", "Debug"};

    for (unsigned level = 0; level < ARRAY_LEN(names); level++) {
        if (strcasecmp(name, names[level]) == 0) {
            log_init("dayfly-vmm", level);
            return 0;
        }
    }
    return error_set(err, EINVAL, "there is no log level \"%s\"", name);
}

static int parse_options(struct options *options, int argc, char **argv, struct error *err)
{
    static const struct option known[] = {
        {"api-sock", required_argument, NULL, 'a'}, {"config-file", required_argument, NULL, 'c'},
        {"no-api", no_argument, NULL, 'n'},         {"id", required_argument, NULL, 'i'},
        {"level", required_argument, NULL, 'l'},    {"kvm", required_argument, NULL, 'k'},
        {"version", no_argument, NULL, 'v'},        {"help", no_argument, NULL, 'h'},
        {"no-seccomp", no_argument, NULL, 's'},     {0},
    };

    for (int option; optind < argc;) {
        const char *word = argv[optind];

        switch (option = getopt_long(argc, argv, "+:h", known, NULL)) {
        case 'a':
            options->api_socket = optarg;
            break;
        case 'c':
            options->config_file = optarg;
            break;
        case 'n':
            options->no_api = true;
            break;
        case 's':
            options->no_seccomp = true;
            break;
        case 'i':
            options->id = optarg;
            break;
        case 'k':
            options->kvm = optarg;
            break;
        case 'l':
            TRY(set_level(optarg, err));
            break;
        case 'v':
        case 'h':
            fputs(option == 'h' ? usage : "Dayfly v" DAYFLY_VERSION "\n", stdout);
            exit(EXIT_SUCCESS);
        default:
            return error_set(err, EINVAL, "%s %s", word,
                             option == ':' ? "needs a value" : "is not an option");
        }
    }
    if (options->no_api && !options->config_file)
        return error_set(err, EINVAL, "--no-api needs --config-file");
    if (!text_is_name(options->id, 64, "-"))
        return error_set(err, EINVAL, "an id has 1 to 64 letters, digits and hyphens");
    return 0;
}

static int boot_from_file(struct machine *machine, const char *path, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};
    AUTO_CLOSE int fd = path_open(path, O_RDONLY, err);

    if (fd < 0 || file_read_fd(fd, CONFIG_SIZE_MAX, &text, err) < 0 ||
        config_parse(&machine->config, text.data, text.size, err) < 0)
        return error_wrap(err, "config file %s", path);
    return machine_boot(machine, err);
}

/* The API has a loop of its own, which the machine's loop watches. So a paused machine's devices
 * are simply not waited for, and no request runs in the midst of their events. */
struct control {
    struct api api;
    struct http_server server;
    struct loop loop;
    struct watch watch;
    bool due;
};

static void on_control(struct watch *watch, uint32_t events)
{
    (void)events;
    CONTAINER_OF(watch, struct control, watch)->due = true;
}

static int control_open(struct control *control, const char *path, struct error *err)
{
    TRY(loop_open(&control->loop, err));
    control->watch = (struct watch){control->loop.fd, on_control};
    if (loop_watch(&control->api.machine->loop, &control->watch, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the API");

    int fd = path_listen(path, err);
    TRY(fd);
    return http_open(&control->server, fd, &control->loop, api_handle, &control->api, err);
}

static int run(struct machine *machine, struct control *control, struct error *err)
{
    while (machine->state != MACHINE_ENDED && machine->state != MACHINE_FAILED) {
        if (machine->state != MACHINE_RUNNING) {
            loop_turn(&control->loop, NEVER);
        } else if (control->due) {
            control->due = false;
            loop_turn(&control->loop, 0);
        } else {
            loop_turn(&machine->loop, NEVER);
        }
    }
    return devices_seal(&machine->devices, err);
}

static void prepare_process(void)
{
    sigset_t none;

    /* An inherited mask could block the signal that pauses a vCPU. */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);

    json_seed();

    /* Once threads exist, growing the descriptor table waits out a grace period. */
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, DESCRIPTORS_EXPECTED - 1));
}

static int fail(const struct error *err, int status)
{
    log_failure(err);
    return status;
}

int main(int argc, char **argv)
{
    /* vCPU threads use the machine until the process has ended. */
    static struct machine machine;
    static struct control control;
    struct options options = {
        .api_socket = "/run/firecracker.socket", .id = "anonymous-instance", .kvm = "/dev/kvm"};
    struct error err;

    log_init("dayfly-vmm", LOG_INFO);
    if (parse_options(&options, argc, argv, &err) < 0) {
        error_record_hint(&err, "see \"dayfly-vmm --help\"");
        return fail(&err, EXIT_BAD_ARGUMENTS);
    }
    log_debug("started");
    prepare_process();

    control.api = (struct api){&machine, options.id};
    if (machine_init(&machine, options.kvm, &err) < 0 ||
        (!options.no_api && control_open(&control, options.api_socket, &err) < 0))
        return fail(&err, EXIT_FAILURE);
    machine.unconfined = options.no_seccomp;
    if (options.config_file && boot_from_file(&machine, options.config_file, &err) < 0) {
        if (!options.no_api && !path_is_descriptor(options.api_socket))
            unlink(options.api_socket);
        return fail(&err, EXIT_BAD_CONFIGURATION);
    }
    if (run(&machine, &control, &err) < 0)
        return fail(&err, EXIT_FAILURE);
    return machine.state == MACHINE_ENDED ? EXIT_SUCCESS : EXIT_FAILURE;
}
