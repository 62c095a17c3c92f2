/* dayfly-vmm: runs one virtual machine. */
#include <fcntl.h>
#include <stdio.h>

#include "base/log.h"
#include "base/pagemap.h"
#include "base/seccomp.h"
#include "virtio/engine.h"
#include "vmm/filters.h"
#include "vmm/logger.h"
#include "vmm/paths.h"
#include "vmm/process.h"
#include "vmm/setup.h"
#include "vmm/snapshot.h"

/* The API has its own event loop, which the machine's loop watches. While the machine is paused,
 * only the API's loop runs, so the devices get no events. A request also never runs in the middle
 * of a batch of device events. */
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

static int control_open(struct control *control, const struct options *options, struct error *err)
{
    TRY(loop_open(&control->loop, err));
    control->watch = (struct watch){control->loop.fd, on_control};
    if (loop_watch(&control->api.machine->loop, &control->watch, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the API");

    int fd = path_listen(options->api_socket, err);
    TRY(fd);
    return http_open(&control->server, fd, &control->loop, api_handle, &control->api,
                     options->body_max, err);
}

static void write_metrics(struct api *api)
{
    struct error err;

    if (metrics_flush(&api->metrics, api->machine, &err) < 0)
        log_failure(&err);
}

/* Runs the event loops until the machine ends. It writes metrics at the start, whenever they are
 * due, and at the end. */
static int run(struct machine *machine, struct control *control, struct error *err)
{
    struct metrics *metrics = &control->api.metrics;

    while (machine->state != MACHINE_ENDED && machine->state != MACHINE_FAILED) {
        if (metrics->fd >= 0 && machine->state != MACHINE_NOT_STARTED &&
            (metrics->due == NEVER || metrics->due <= clock_now()))
            write_metrics(&control->api);

        int64_t alarm = loop_next_alarm(&control->loop);
        if (machine->state != MACHINE_RUNNING) {
            loop_turn(&control->loop, metrics->due);
        } else if (control->due || (alarm != NEVER && alarm <= clock_now())) {
            control->due = false;
            loop_turn(&control->loop, 0);
        } else {
            loop_turn(&machine->loop, MIN(metrics->due, alarm));
        }
    }
    write_metrics(&control->api);
    return devices_seal(&machine->devices, err);
}

/* Logs the error, and also prints it on stderr, where the VMM's parent looks for the cause. */
static int fail(const struct error *err, int status)
{
    log_failure(err);
    if (logger_is_elsewhere()) {
        log_divert(NULL);
        log_failure(err);
    }
    return status;
}

/* Installs the setup filter. Call it before reading any request, state file or kernel. */
static int confine(const struct options *options, struct error *err)
{
    if (options->one_ring)
        engine_make_spare_ring();
    if (options->no_seccomp)
        return 0;
    if (options->sandboxed)
        return seccomp_confine(&filter_setup_without_sockets, err);
    return seccomp_confine(options->one_ring ? &filter_setup_without_rings : &filter_setup, err);
}

static int print_snapshot_version(const struct options *options)
{
    const char *path = options->snapshot_to_describe;
    struct error err;

    if (confine(options, &err) < 0)
        return fail(&err, EXIT_FAILURE);

    int version = path ? snapshot_version(path, &err) : STATE_VERSION;

    if (version < 0)
        return fail(&err, EXIT_FAILURE);
    printf("v%d.0.0\n", version);
    return EXIT_SUCCESS;
}

static int read_space_options(struct space_options *space, const struct options *options,
                              struct error *err)
{
    static int event;

    space->reserve = options->disk_reserve;
    if (!options->disk_full_event)
        return 0;
    if ((event = path_open(options->disk_full_event, O_RDWR, err)) < 0)
        return error_wrap(err, "--disk-full-event");
    space->full_event = &event;
    return 0;
}

/* Makes the descriptors that only this process can make, and closes what they were made from. On a
 * kernel that cannot scan a pagemap, the machine uses KVM's dirty log from the start. */
static int open_memory_helpers(struct machine_options *machine, const struct options *options,
                               struct error *err)
{
    machine->pagemap = machine->userfaultfd = -1;
    if (options->proc_self) {
        AUTO_CLOSE int folder = path_open(options->proc_self, O_RDONLY, err);

        if (folder < 0)
            return error_wrap(err, "--proc-self");
        machine->pagemap = pagemap_open(folder, "pagemap");
    }
    if (options->userfaultfd &&
        (machine->userfaultfd = fetcher_make_userfaultfd(options->userfaultfd, err)) < 0)
        return error_wrap(err, "--userfaultfd");
    return 0;
}

static int run_machine(const struct options *options)
{
    /* This is static because the vCPU threads use the machine until the process has ended. */
    static struct machine machine;
    static struct control control;
    struct machine_options machine_options = {options->kvm, options->no_seccomp,
                                              options->boot_timer, .serial_fd = STDOUT_FILENO};
    struct error err;

    process_prepare();
    if (options->as_firecracker)
        process_never_wait_for_stdout();
    logger_init(options->id, options->as_firecracker ? STDOUT_FILENO : STDERR_FILENO);
    control.api = (struct api){&machine, options->id, METRICS_INIT,
                               options->as_firecracker ? FIRECRACKER_VERSION : DAYFLY_VERSION};
    if (read_space_options(&machine_options.space, options, &err) < 0 ||
        open_memory_helpers(&machine_options, options, &err) < 0 ||
        machine_init(&machine, &machine_options, &err) < 0 ||
        setup_from_flags(&control.api, options, &err) < 0)
        return fail(&err, EXIT_FAILURE);
    log_debug("started");
    if (logger_is_elsewhere())
        log_info("Dayfly v" DAYFLY_VERSION " runs the API of Firecracker v" FIRECRACKER_VERSION);
    if ((!options->no_api && control_open(&control, options, &err) < 0) ||
        confine(options, &err) < 0)
        return fail(&err, EXIT_FAILURE);
    setup_note_start(&control.api.metrics, options);

    if (options->config_file && (setup_from_file(&control.api, options->config_file, &err) < 0 ||
                                 machine_boot(&machine, &err) < 0)) {
        claims_close(&machine.claims);
        if (!options->no_api && !path_is_descriptor(options->api_socket))
            unlink(options->api_socket);
        return fail(&err, EXIT_FAILURE);
    }
    if (run(&machine, &control, &err) < 0)
        return fail(&err, EXIT_FAILURE);
    return machine.state == MACHINE_ENDED ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int refuse_flags(struct error *err, int status)
{
    error_record_hint(err, "see \"dayfly-vmm --help\"");
    return fail(err, status);
}

int main(int argc, char **argv)
{
    struct options options;
    struct error err;

    log_init("dayfly-vmm", LOG_INFO);
    if (options_parse(&options, argc, argv, &err) < 0)
        return refuse_flags(&err, EXIT_BAD_ARGUMENTS);
    if (options.level && !options.version && logger_check_level(options.level, &err) < 0)
        return refuse_flags(&err, EXIT_BAD_CONFIGURATION);

    if (options.as_firecracker && (options.help || options.version))
        puts("Firecracker v" FIRECRACKER_VERSION "\n");
    if (options.help)
        options_print_help();
    else if (options.version)
        puts("Dayfly v" DAYFLY_VERSION);
    else if (options.snapshot_version || options.snapshot_to_describe)
        return print_snapshot_version(&options);
    else
        return run_machine(&options);
    return EXIT_SUCCESS;
}
