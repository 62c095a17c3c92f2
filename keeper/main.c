/* dayfly-keeper: started by libdayfly, once for each sandbox. Its arguments are the start of the
 * id, which is only for ps, and its DAYFLY_HOME. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "keeper/confinement.h"
#include "keeper/control.h"
#include "keeper/links.h"
#include "keeper/restore.h"
#include "keeper/sweep.h"
#include "keeper/vmm.h"

static struct keeper keeper = {.folder = -1,
                               .listener.fd = -1,
                               .vmm.pidfd = -1,
                               .replaced.pidfd = -1,
                               .origin.files = SNAPSHOT_INIT,
                               .interceptor = INTERCEPTOR_INIT,
                               .api = -1,
                               .frozen = SNAPSHOT_INIT,
                               .top = -1,
                               .links = -1,
                               .map = -1,
                               .stored = -1};

static int read_request(struct error *err)
{
    struct fd_list fds = {0};
    AUTO_JSON *request = message_receive(KEEPER_FD, 0, &fds, err);

    if (!request)
        return -1;
    TRY(json_read_known(request, start_request_fields, &keeper.start, err));
    TRY(snapshot_receive(&keeper.frozen, request, &fds, err));
    if (!sandbox_id_is_valid(keeper.start.id.text) || fds.count != START_FD_COUNT)
        return error_set(err, EINVAL, "the keeper and the library are of different releases");
    memcpy(keeper.files, fds.fds, sizeof keeper.files);
    keeper.waking = start_is_wake(&keeper.start);
    keeper.usage.quota_inherited = keeper.frozen.quota_spent;
    return 0;
}

/* Lifts the resource limits that the keeper has inherited, since they were meant for its caller. A
 * limit that cannot be raised stays. */
static void lift_limits(void)
{
    static const int resources[] = {RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE};

    for (size_t i = 0; i < ARRAY_LEN(resources); i++)
        setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
}

/* Continues in a process that is not the caller's child and is outside its session.
 * Unless `stay_in_cgroup` is set, it leaves the caller's cgroup too. */
static int leave_caller(bool stay_in_cgroup, struct error *err)
{
    struct cgroup helpers;
    struct rlimit files;

    helpers.count = 0;
    if (!stay_in_cgroup)
        TRY(cgroup_open_helpers(&helpers, err));
    TRY(cgroup_daemonize(&helpers, err));

    umask(077);
    lift_limits();
    if (setsid() < 0 || chdir("/") < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) < 0)
        return error_errno(err, "cannot detach the keeper");
    return 0;
}

static void on_signal(struct watch *watch, uint32_t events)
{
    (void)events;
    loop_watch(&keeper.loop, watch, 0);
    keeper_retire(&keeper, true, "its keeper was told to stop");
}

static int watch_signals(struct error *err)
{
    static struct watch signals = {.ready = on_signal};

    signals.fd = io_catch_signals((int[]){SIGTERM, SIGINT, SIGHUP, 0});
    return signals.fd < 0 || loop_watch(&keeper.loop, &signals, EPOLLIN) < 0
               ? error_errno(err, "cannot watch for signals")
               : 0;
}

static int start(struct error *err)
{
    TRY(read_request(err));
    TRY(leave_caller(keeper.start.in_callers_cgroup, err));
    TRY(loop_open(&keeper.loop, err));
    TRY(watch_signals(err));
    TRY(keeper.folder = registry_add(keeper.files[START_RUN_DIRECTORY], keeper.start.id.text, err));
    if (keeper.waking) {
        TRY(keeper_set_mark(&keeper, ENTRY_UNSETTLED, true, err));
        usage_inherit(&keeper);
    }
    TRY(control_open(&keeper, KEEPER_FD, err));

    keeper.expiry = NEVER;
    logs_init(&keeper.logs, keeper.folder, &keeper.loop);
    if (keeper.frozen.stored)
        links_open(&keeper, err); /* this may fail on a full disk, which is not fatal */
    TRY(confinement_open(&keeper, err));
    TRY(egress_open(&keeper, err));
    origin_note(&keeper);
    TRY(vmm_spawn(&keeper, ENTRY_VSOCK, err));
    TRY(egress_check_host(&keeper, err));
    TRY(vmm_start(&keeper, err));
    TRY(vmm_watch_exit(&keeper, err));

    struct lifecycle *lifecycle = &keeper.frozen.spec.lifecycle;
    lifecycle->next_wake = NEXT_WAKE_WARM;
    if (!keeper.waking)
        lifecycle->created_ms = clock_date_ms();
    keeper.created = keeper.waking ? keeper.start.created : lifecycle->created_ms / 1000;
    keeper_set_ttl(&keeper, keeper.waking ? 0 : keeper.start.ttl_ms);
    return message_send(KEEPER_FD, json_object(), NULL, err);
}

static void keep(void)
{
    flattening_consider(&keeper, FLATTEN_AT_START);
    usage_schedule_checkpoint(&keeper);
    while (!keeper.ending) {
        loop_turn(&keeper.loop, keeper.expiry);
        if (clock_now() >= keeper.expiry)
            keeper_expire(&keeper);
    }
}

/* The record is filed before clients are told of the end, so that their next call finds the
 * cause. */
static void file_record(void)
{
    if (!keeper_has_record(&keeper))
        return;
    for (enum log_kind kind = 0; kind < LOG_KIND_COUNT; kind++)
        logs_drain(&keeper.logs, kind);

    struct record record = usage_make_record(&keeper, keeper.cause);
    record_file(&record, keeper.folder);
}

int main(int argc, char **argv)
{
    struct error err;

    if (argc != 3 || setenv(HOME_VARIABLE, argv[2], 1) < 0 ||
        getsockopt(KEEPER_FD, SOL_SOCKET, SO_TYPE, &(int){0}, &(socklen_t){sizeof(int)}) < 0) {
        log_error("the keeper is started by libdayfly, not by hand");
        return EXIT_FAILURE;
    }
    if (start(&err) == 0) {
        keep();
    } else {
        message_send_error(KEEPER_FD, &err);
        keeper_end(&keeper, false, "%s", err.message);
    }

    if (keeper.capture.purpose != FOR_CHILDREN)
        task_cancel(&keeper.capture.task);
    task_cancel(&keeper.flattening.task);
    file_record();
    control_announce_ending(&keeper);
    jailed_process_kill(&keeper.vmm);
    restore_reap(&keeper);
    egress_close(&keeper);
    capture_finish_for_children(&keeper);
    links_close(&keeper);
    if (keeper.folder >= 0)
        sweep_remove(keeper.files[START_RUN_DIRECTORY], keeper.start.id.text, keeper.folder);
    return keeper.orderly ? EXIT_SUCCESS : EXIT_FAILURE;
}
