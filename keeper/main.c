/* dayfly-keeper: started by libdayfly, once for each sandbox. Its arguments are the start of the
 * id, which is only for ps, and its DAYFLY_HOME. */
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "keeper/confinement.h"
#include "keeper/control.h"
#include "keeper/links.h"
#include "keeper/vmm.h"
#include "store/record.h"
#include "store/registry.h"

#define IN_SPEC(member) offsetof(struct spec, member)

static const struct field spec_fields[] = {
    {"id", FIELD_STRING, IN_SPEC(id), true, SANDBOX_ID_LENGTH, SANDBOX_ID_LENGTH},
    {"ttl_ms", FIELD_NUMBER, IN_SPEC(ttl_ms), true, 0, INT64_MAX},
    {"created", FIELD_NUMBER, IN_SPEC(created), true, 0, INT64_MAX},
    {"boot", FIELD_BOOL, IN_SPEC(boot), true},
    {"cold", FIELD_BOOL, IN_SPEC(cold), true},
    {"for_bake", FIELD_BOOL, IN_SPEC(for_bake), true},
    {"in_callers_cgroup", FIELD_BOOL, IN_SPEC(in_callers_cgroup), true},
    {"disk_reserve", FIELD_NUMBER, IN_SPEC(disk_reserve), .max = INT64_MAX},
    {0},
};

static const struct field fact_fields[] = {
    {"resolv_conf", FIELD_STRING, IN_SPEC(resolv_conf), true, 1, PATH_MAX},
    {"cpu", FIELD_CHOICE, IN_SPEC(cpu_level), .choices = cpu_level_names},
    {"cpus", FIELD_NUMBER, IN_SPEC(cpus), true, 1, UINT16_MAX},
    {"memory_mib", FIELD_NUMBER, IN_SPEC(memory_mib), true, 1, UINT32_MAX},
    {"disk_mib", FIELD_NUMBER, IN_SPEC(disk_mib), true, 1, UINT32_MAX},
    {0},
};

static struct keeper keeper = {.folder = -1,
                               .listener.fd = -1,
                               .vmm.pidfd = -1,
                               .api = -1,
                               .frozen = SNAPSHOT_INIT,
                               .top = -1,
                               .links = -1,
                               .map = -1,
                               .stored = -1};

static int read_spec(struct spec *spec, struct error *err)
{
    spec->request = message_receive(KEEPER_FD, 0, &spec->fds, err);
    if (!spec->request)
        return -1;
    TRY(json_read_known(spec->request, spec_fields, spec, err));
    TRY(snapshot_receive(&keeper.frozen, spec->request, &spec->fds, err));
    TRY(json_read_known(keeper.frozen.facts, fact_fields, spec, err));
    if (!sandbox_id_is_valid(spec->id) || spec->fds.count != START_FD_COUNT)
        return error_set(err, EINVAL, "the keeper and the library are of different releases");
    keeper.waking = spec->created != 0;
    return 0;
}

/* A caller's limits are meant for the caller. Where they cannot be raised, they stay. */
static void lift_limits(void)
{
    static const int resources[] = {RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE};

    for (size_t i = 0; i < ARRAY_LEN(resources); i++)
        setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY});
}

/* Goes on in a child that belongs to no caller: not as its child, nor by session or cgroup. */
static int leave_caller(bool stay_in_cgroup, struct error *err)
{
    struct cgroup refuge;
    struct rlimit files;
    bool is_child;

    refuge.count = 0;
    if (!stay_in_cgroup)
        TRY(cgroup_open_refuge(&refuge, err));
    TRY(cgroup_fork(&refuge, 0, NULL, &is_child, err));
    if (!is_child)
        _exit(EXIT_SUCCESS);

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

static void on_vmm_exit(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    if (keeper.vmm.pid > 0)
        vmm_reap(&keeper);
}

static int watch_signals(struct error *err)
{
    static struct watch signals = {.ready = on_signal};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signals.fd = signalfd(-1, &set, SFD_CLOEXEC);
    return signals.fd < 0 || loop_watch(&keeper.loop, &signals, EPOLLIN) < 0
               ? error_errno(err, "cannot watch for signals")
               : 0;
}

static int start(struct error *err)
{
    static struct watch vmm_exit = {.ready = on_vmm_exit};
    struct spec *spec = &keeper.spec;

    TRY(read_spec(spec, err));
    TRY(leave_caller(spec->in_callers_cgroup, err));
    TRY(loop_open(&keeper.loop, err));
    TRY(watch_signals(err));
    TRY(keeper.folder = registry_add(spec->fds.fds[START_RUN_DIRECTORY], spec->id, err));
    if (keeper.waking) {
        TRY(keeper_set_mark(&keeper, ENTRY_UNSETTLED, true, err));
        usage_inherit(&keeper);
    }
    TRY(control_open(&keeper, KEEPER_FD, err));

    keeper.expiry = NEVER;
    logs_init(&keeper.logs, keeper.folder, &keeper.loop);
    if (keeper.frozen.stored)
        links_open(&keeper, err); /* on a full disk it can do without */
    TRY(confinement_open(&keeper, err));
    TRY(egress_open(&keeper, err));
    TRY(vmm_start(&keeper, err));
    vmm_exit.fd = keeper.vmm.pidfd;
    if (loop_watch(&keeper.loop, &vmm_exit, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the VMM");

    keeper.created =
        keeper.waking ? (int64_t)spec->created : clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
    keeper_set_ttl(&keeper, keeper.waking ? 0 : spec->ttl_ms);
    return message_send(KEEPER_FD, json_object(), NULL, err);
}

static void keep(void)
{
    flattening_consider(&keeper, FLATTEN_AT_START);
    usage_schedule_checkpoint(&keeper);
    while (!keeper.ending) {
        loop_turn(&keeper.loop, MIN(keeper.expiry, keeper.logs.rest_until));

        int64_t now = clock_now();
        if (now >= keeper.expiry)
            keeper_end(&keeper, true, "its time to live ran out");
        if (now >= keeper.logs.rest_until)
            logs_wake(&keeper.logs);
    }
}

/* It comes before callers are told, so that whatever they ask next finds the cause. */
static void file_record(void)
{
    if (!keeper_has_record(&keeper))
        return;
    for (enum log_kind kind = 0; kind < LOG_KIND_COUNT; kind++)
        logs_drain(&keeper.logs, kind);

    AUTO_JSON *record = usage_make_record(&keeper, keeper.cause);
    record_file(record, keeper.spec.id, keeper.folder);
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

    task_cancel(&keeper.capture.task);
    task_cancel(&keeper.flattening.task);
    file_record();
    control_announce_ending(&keeper);
    jailed_process_kill(&keeper.vmm);
    egress_close(&keeper);
    links_close(&keeper);
    if (keeper.folder >= 0)
        registry_remove(keeper.spec.fds.fds[START_RUN_DIRECTORY], keeper.spec.id, keeper.folder);
    return keeper.orderly ? EXIT_SUCCESS : EXIT_FAILURE;
}
