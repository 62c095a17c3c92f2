/* On this machine's own cgroups, whichever version they are. */
#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"
#include "jailer/cgroup.h"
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

/* Returns the wait status of `work`. */
static int run_within(const struct cgroup_limits *limits, int (*work)(void))
{
    struct cgroup cgroup;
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
