/* Limits on this machine's own cgroups, whichever version they are, and what counts as a shortage.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "jailer/shortage.h"
#include "tests/unit/test.h"

static const struct cgroup_limits tight = {100, 32 * MIB, 4};
static const struct cgroup_limits roomy = {100, GIB, 64};

static int start_eight_tasks(void)
{
    for (int i = 0; i < 8; i++) {
        pid_t child = fork();

        if (child == 0)
            _exit(EXIT_SUCCESS);
        if (child < 0)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int touch_128_mib(void)
{
    volatile char *memory = malloc(128 * MIB);

    for (size_t i = 0; i < 128 * MIB; i += PAGE_BYTES)
        memory[i] = 1;
    return EXIT_SUCCESS;
}

static struct cgroup cgroup;

/* Returns the wait status of `work`. */
static int run_within(const struct cgroup_limits *limits, int (*work)(void))
{
    char name[32];
    bool is_child;
    int status;

    text_format(name, sizeof name, "test-%d", getpid());
    if (geteuid() != 0 || cgroup_plan(&cgroup, name, CGROUP_UNDER_CALLER, &err) < 0 ||
        cgroup.count == 1 || access("/sys/fs/cgroup/memory/tasks", W_OK) < 0)
        test_skip("needs root, and cgroup v1; the guest tests cover v2");
    assert_ok(cgroup_create(&cgroup, limits, &err));

    pid_t pid = cgroup_fork(&cgroup, 0, NULL, &is_child, &err);
    if (is_child) {
        int outcome = pid == 0 ? work() : 2;

        while (wait(NULL) > 0)
            continue;
        _exit(outcome);
    }
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    for (unsigned i = 0; i < cgroup.count; i++) {
        assert_ok(cgroup_remove(cgroup.places[i].path, &err));
        ck_assert_int_eq(access(cgroup.places[i].path, F_OK), -1);
    }
    return status;
}

TEST(the_limit_on_tasks_holds)
{
    ck_assert_int_eq(run_within(&roomy, start_eight_tasks), 0);
    ck_assert_int_eq(run_within(&tight, start_eight_tasks), W_EXITCODE(EXIT_FAILURE, 0));
}

TEST(the_limit_on_memory_holds)
{
    ck_assert_int_eq(run_within(&roomy, touch_128_mib), 0);
    ck_assert_int_eq(run_within(&tight, touch_128_mib), SIGKILL);
}

TEST(only_a_cgroup_can_be_removed)
{
    assert_fails(cgroup_remove("/tmp", &err), EINVAL, "is no cgroup");
}

static uint64_t read_setting(const char *name)
{
    for (unsigned i = 0; i < cgroup.count; i++) {
        AUTO(blob_free) struct blob text = {0};
        char path[PATH_MAX];

        text_format(path, sizeof path, "%s/%s", cgroup.places[i].path, name);
        if (file_read(AT_FDCWD, path, KIB, &text, &err) == 0)
            return strtoull((char *)text.data, NULL, 10);
    }
    ck_abort_msg("the cgroup has no %s", name);
}

static int measure_and_adjust(void)
{
    ck_assert_uint_lt(accounting_read_cgroup(&cgroup).used_bytes, 64 * MIB);
    touch_128_mib();
    ck_assert_uint_gt(accounting_read_cgroup(&cgroup).used_bytes, 112 * MIB);
    ck_assert_uint_gt(accounting_read_process(getpid()).private_bytes, 112 * MIB);
    ck_assert(!accounting_saw_oom_kill(&cgroup));

    assert_ok(accounting_cap_memory(&cgroup, 700 * MIB, 768 * MIB, &err));
    ck_assert_uint_eq(read_setting("memory.limit_in_bytes"), 768 * MIB);
    assert_ok(accounting_limit_cpu(&cgroup, 50, &err));
    ck_assert_uint_eq(read_setting("cpu.cfs_quota_us"), CGROUP_CPU_PERIOD_US / 2);
    return EXIT_SUCCESS;
}

TEST(a_cgroup_in_use_can_be_measured_and_adjusted)
{
    ck_assert_int_eq(run_within(&roomy, measure_and_adjust), 0);
}

static void write_account(const char *name, const char *text)
{
    cgroup = (struct cgroup){{{.path = "."}}, 1};
    assert_ok(file_replace(AT_FDCWD, name, text, strlen(text), &err));
}

static const char *const accounts[] = {
    "anon 1\nkernel_stack 2\nkernel 900\ninactive_anon 1000\nactive_anon 2000\ninactive_file 50\n"
    "active_file 20\nunevictable 400\nslab_reclaimable 300\nworkingset_refault_file 2\n"
    "pgmajfault 7\n",
    "pgmajfault 1\ninactive_anon 1\nactive_file 1\ntotal_workingset_refault_file 2\n"
    "total_pgmajfault 7\ntotal_inactive_anon 1000\ntotal_active_anon 2000\n"
    "total_inactive_file 50\ntotal_active_file 20\ntotal_unevictable 1000\n",
};

TEST_EACH(both_versions_tell_cache_from_what_cannot_be_reclaimed, accounts)
{
    write_account("memory.stat", accounts[row]);

    struct cgroup_usage usage = accounting_read_cgroup(&cgroup);
    ck_assert_uint_eq(usage.used_bytes, 4000);
    ck_assert_uint_eq(usage.cache_bytes, 70);
    ck_assert_uint_eq(usage.major_faults, 7);
    ck_assert_uint_eq(usage.refault_bytes, 2 * PAGE_BYTES);
}

TEST(version_1_counts_oom_kills_apart_from_their_setting)
{
    write_account("memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 0\n");
    ck_assert(!accounting_saw_oom_kill(&cgroup));
    write_account("memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n");
    ck_assert(accounting_saw_oom_kill(&cgroup));
}

TEST(the_default_cap_leaves_the_host_a_share)
{
    ck_assert_uint_eq(shortage_default_cap(400 * MIB), 200 * MIB);
    ck_assert_uint_eq(shortage_default_cap(GIB), 768 * MIB);
    ck_assert_uint_eq(shortage_default_cap(64 * GIB), 60 * GIB);
    ck_assert_uint_eq(shortage_default_cap(1024 * GIB), 1016 * GIB);
}

static const struct {
    uint64_t used_mib, cache_mib, available_mib;
    enum shortage expected;
} levels[] = {
    {800, 224, 2000, SHORTAGE_NONE},
    {896, 0, 2000, SHORTAGE_AT_CAP},
    {100, 0, 193, SHORTAGE_NONE},
    {100, 0, 192, SHORTAGE_ON_HOST},
};

TEST_EACH(a_shortage_begins_at_a_margin_and_ignores_the_cache, levels)
{
    struct memory_reading reading = {NS_PER_SECOND,
                                     4 * GIB,
                                     GIB,
                                     {levels[row].used_mib * MIB, levels[row].cache_mib * MIB},
                                     {levels[row].available_mib * MIB}};

    ck_assert_int_eq(shortage_judge(&(struct paging_history){0}, &reading), levels[row].expected);
}

/* What happens in each second, with 500 MiB of cache. PSI is off where the stall is negative. */
static const struct {
    uint64_t faults, refault_mib;
    int stall_percent, seconds;
    enum shortage expected;
    uint64_t spare_mib; /* for more cache */
} pagings[] = {
    {100, 300, 60, 5, SHORTAGE_THRASHING},  {100, 300, 60, 4, SHORTAGE_NONE}, /* too brief */
    {100, 300, 10, 60, SHORTAGE_NONE}, /* hardly slows anything */
    {0, 300, 60, 60, SHORTAGE_NONE},   /* a guest reads its disk over and over */
    {900, 50, 60, 10, SHORTAGE_NONE},  /* a guest reads its memory back once */
    {900, 0, 60, 60, SHORTAGE_NONE},   /* another program stalls while guests wake */
    {900, 300, -1, 5, SHORTAGE_THRASHING},  {100, 300, -1, 60, SHORTAGE_NONE},
    {100, 300, 60, 60, SHORTAGE_NONE, 300}, /* a sandbox pages against its own limit */
};

TEST_EACH(only_lasting_paging_of_the_same_memory_is_thrashing, pagings)
{
    struct memory_reading reading = {
        NS_PER_SECOND,
        4 * GIB,
        GIB,
        {.used_bytes = (400 - pagings[row].spare_mib) * MIB, .cache_bytes = 500 * MIB},
        {2 * GIB, pagings[row].stall_percent >= 0}};
    struct paging_history history = {0};
    enum shortage found = shortage_judge(&history, &reading);

    for (int i = 0; i < pagings[row].seconds; i++) {
        reading.time += NS_PER_SECOND;
        reading.sandboxes.major_faults += pagings[row].faults;
        reading.sandboxes.refault_bytes += pagings[row].refault_mib * MIB;
        reading.host.stall_ns += (uint64_t)MAX(pagings[row].stall_percent, 0) * NS_PER_SECOND / 100;
        found = shortage_judge(&history, &reading);
    }
    ck_assert_int_eq(found, pagings[row].expected);
}
