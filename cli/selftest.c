/* The self-test runs a guest with several vCPUs through every operation that depends on the host's
 * processor. No packet leaves the host, unless the base template's packages must be fetched. */
#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "guest/probe/probe.h"
#include "store/home.h"

#define NAME "dayfly-selftest" /* the name of the test's template and of its snapshot */
#define PROBE(verb) "./dayfly-probe " verb " /tmp/probe"
#define MEMORY_MIB 256
#define TIMEOUT_MS 120000
#define DATE_TOLERANCE_MS 250
#define ALLOWED "192.0.2.1"
#define DENIED "192.0.2.2"

/* The parent is examined last, so that the test sees any state that the other guests have leaked
 * into it. The guests' vCPUs spin, so each guest is paused unless it is being examined. */
enum {
    CHILD,
    RESTORED,
    PARENT,
};

static const char *const roles[] = {"the fork", "the snapshot's sandbox", "the parent"};
static dayfly_sandbox *guests[ARRAY_LEN(roles)];
static uint64_t cpus;
static char output[256], vectors_found[64];

static int keep_output(void *context, const void *data, size_t size)
{
    (void)context;
    text_append(output, sizeof output, "%.*s", (int)size, (const char *)data);
    return 0;
}

/* Runs a script in the guest, and stores the first line that it prints in `output`. */
static int shell(dayfly_sandbox *guest, const char *script, struct error *err)
{
    struct dayfly_exec_options command = {
        sizeof command, .argv = (const char *[]){"bash", "-ec", script, NULL},
        .timeout_ms = TIMEOUT_MS, .on_stdout = keep_output, .on_stderr = keep_output};
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    output[0] = '\0';
    TRY(dayfly_exec(guest, &command, &result));
    output[strcspn(output, "\n")] = '\0';
    text_make_printable(output, strlen(output));
    if (result.timed_out)
        return error_set(err, EIO, "it hangs");
    if (result.status != 0 && !output[0])
        return error_set(err, EIO, "a command ended with status %d", result.status);
    return result.status != 0 ? error_set(err, EIO, "%s", output) : 0;
}

static int boot(struct error *err)
{
    cpus = (uint64_t)MIN(MAX(sysconf(_SC_NPROCESSORS_ONLN), 2), 4);

    struct dayfly_build_options options = {sizeof options, .cpus = cpus, .memory_mib = MEMORY_MIB,
                                           .progress = verb_print_progress};
    (void)err;
    return dayfly_template_build(NAME, &options);
}

static int restore(struct error *err)
{
    struct dayfly_create_options options = {
        sizeof options, DAYFLY_CREATE_ATTACHED, NAME,
        .egress = &(struct dayfly_egress){sizeof(struct dayfly_egress), DAYFLY_EGRESS_NONE}};
    char probe[PATH_MAX];

    installed_path(INSTALLED_HELPER("probe"), probe);
    if (!(guests[PARENT] = dayfly_create(&options)) ||
        dayfly_copy_in(guests[PARENT], probe, "./") < 0)
        return -1;
    return shell(guests[PARENT],
                 "head -c 4M /dev/urandom >data; sha256sum data >sum; sync; " PROBE("hold"), err);
}

static int fork_parent(struct error *err)
{
    struct dayfly_fork_options options = {sizeof options, DAYFLY_CREATE_ATTACHED};

    (void)err;
    TRY(dayfly_fork(guests[PARENT], &options, &guests[CHILD], 1));
    return dayfly_pause(guests[CHILD]);
}

static int snapshot_parent(struct error *err)
{
    struct dayfly_create_options options = {sizeof options, DAYFLY_CREATE_ATTACHED,
                                            .snapshot = NAME};

    (void)err;
    dayfly_snapshot_remove(NAME);
    TRY(dayfly_snapshot_create(guests[PARENT], NAME));
    TRY(dayfly_pause(guests[PARENT]));
    guests[RESTORED] = dayfly_create(&options);
    return guests[RESTORED] ? dayfly_pause(guests[RESTORED]) : -1;
}

int selftest_in_each_guest(guest_check *examine, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
        int result = dayfly_resume(guests[i]) < 0 ? -1 : examine(guests[i], err);
        struct error cause = *err;

        dayfly_pause(guests[i]);
        *err = cause;
        if (result < 0)
            return error_wrap(err, "in %s", roles[i]);
    }
    return 0;
}

static int examine_vectors(dayfly_sandbox *guest, struct error *err)
{
    TRY(shell(guest, PROBE("vectors"), err));
    if (strtoull(output, NULL, 10) != cpus)
        return error_set(err, EIO, "it has %s, and was given %" PRIu64, output, cpus);
    text_copy(vectors_found, sizeof vectors_found, output);
    return 0;
}

static int examine_clocks(dayfly_sandbox *guest, struct error *err)
{
    int64_t start = clock_ns(CLOCK_REALTIME);
    char *rest;

    TRY(shell(guest, PROBE("clocks"), err));

    int64_t end = clock_ns(CLOCK_REALTIME);
    int64_t before = strtoll(output, &rest, 10), after = strtoll(rest, NULL, 10);
    if (before < start - DATE_TOLERANCE_MS * NS_PER_MS)
        return error_set(err, EIO, "the date is behind the host's");
    if (after > end + DATE_TOLERANCE_MS * NS_PER_MS)
        return error_set(err, EIO, "the date is ahead of the host's");
    if (end - start < PROBE_SLEEP_MS * NS_PER_MS)
        return error_set(err, EIO, "a sleep has ended early");
    return 0;
}

static int examine_disk(dayfly_sandbox *guest, struct error *err)
{
    return shell(guest,
                 "check() { sync; echo 3 >/proc/sys/vm/drop_caches; sha256sum --quiet -c $1; }; "
                 "check sum; head -c 4M /dev/urandom 1<>data; sha256sum data >own; check own",
                 err);
}

static int listen_as_proxy(char url[static 32], struct error *err)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (bind(listener, &address, sizeof address) < 0 || listen(listener, 2) < 0 ||
        getsockname(listener, &address, &(socklen_t){sizeof address}) < 0)
        return error_errno(err, "cannot listen on the loopback");
    text_format(url, 32, "http://127.0.0.1:%u", ntohs(address.sin_port));
    return fd_take(&listener);
}

/* This process acts as the guest's proxy, so it sees every connection that would have left the
 * host. The denied connection ends before the allowed one starts, so if it got through, it would
 * arrive first. */
static int examine_policy(dayfly_sandbox *guest, struct error *err)
{
    char url[32], asked[64] = "";
    AUTO_CLOSE int listener = listen_as_proxy(url, err);
    struct dayfly_egress policy = {sizeof policy, DAYFLY_EGRESS_ALLOWED,
                                   (const char *[]){ALLOWED, NULL}, .proxy = url};
    int64_t deadline = deadline_in_ms(TIMEOUT_MS);

    TRY(listener);
    TRY(dayfly_egress_set(guest, &policy));
    TRY(shell(guest,
              "call() { curl -s -m 20 http://$1:9; }; call " DENIED " || true; "
              "call " ALLOWED " &>/dev/null &",
              err));

    AUTO_CLOSE int call =
        io_wait(listener, POLLIN, deadline) > 0 ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (call < 0 || io_wait(call, POLLIN, deadline) <= 0 ||
        read(call, asked, sizeof asked - 1) <= 0)
        return error_set(err, EIO, "an allowed connection does not get out");
    if (!text_after(asked, "CONNECT " ALLOWED ":"))
        return error_set(err, EIO, "a denied connection gets out");
    return 0;
}

const struct check selftest_checks[] = {
    {"boot", boot, CHECK_PREPARES},
    {"restore", restore, CHECK_PREPARES},
    {"fork", fork_parent, CHECK_PREPARES},
    {"snapshot", snapshot_parent, CHECK_PREPARES},
    {"vector registers", NULL, CHECK_REQUIRED, examine_vectors, vectors_found},
    {"clocks", NULL, CHECK_REQUIRED, examine_clocks},
    {"disk", NULL, CHECK_REQUIRED, examine_disk},
    {"policy", NULL, CHECK_REQUIRED, examine_policy},
    {0},
};

void selftest_clean_up(void)
{
    for (size_t i = 0; i < ARRAY_LEN(guests); i++) {
        if (guests[i])
            dayfly_kill(guests[i]);
        dayfly_close(guests[i]);
    }
    dayfly_snapshot_remove(NAME);
    dayfly_template_remove(NAME);
}
