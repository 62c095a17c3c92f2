/* On plain folders that stand in for hierarchies, since no one kernel has every arrangement. */
#include <fcntl.h>
#include <libgen.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "jailer/program/placement.h"
#include "tests/unit/test.h"

static struct options options = {.id = "vm", .cgroup_version = 1};
static struct placement placement;

static void put(const char *path, const char *text)
{
    AUTO_FREE char *copy = strdup(path);
    AUTO_CLOSE int dir = folder_make(AT_FDCWD, dirname(copy), 0755, &err);

    assert_ok(file_replace(AT_FDCWD, path, text, strlen(text), &err));
}

static void assert_holds(const char *path, const char *text)
{
    AUTO(blob_free) struct blob found = {0};

    assert_ok(file_read(AT_FDCWD, path, KIB, &found, &err));
    ck_assert_str_eq((char *)found.data, text);
}

static void want(struct cgroup_setting setting)
{
    options.settings[options.setting_count++] = setting;
}

static int plan(void)
{
    put("mounts", "tmpfs wrong tmpfs rw,cpu,cpuset 0 0\n"
                  "cgroup sets cgroup rw,cpuset 0 0\n"
                  "cgroup2 unified cgroup2 rw 0 0\n"
                  "none both\\040of cgroup rw,cpu,cpuacct 0 0\n"
                  "cgroup again cgroup rw,cpu,cpuacct 0 0\n");
    put("unified/cgroup.controllers", "cpuset memory\n");
    return placement_plan(&placement, &options, "vmm", "mounts", &err);
}

TEST(controllers_that_are_mounted_together_share_one_cgroup)
{
    want((struct cgroup_setting){"cpu"});
    want((struct cgroup_setting){"cpuset"});
    want((struct cgroup_setting){"cpuacct"});
    assert_ok(plan());
    ck_assert_int_eq(placement.mount_count, 2);
    ck_assert_str_eq(placement.mount_of[0], "both of");
    ck_assert_str_eq(placement.mount_of[1], "sets");
    ck_assert_ptr_eq(placement.mount_of[2], placement.mount_of[0]);
    ck_assert_str_eq(placement.path, "vmm/vm");
}

TEST(a_controller_must_be_on_the_version_that_was_asked_for)
{
    want((struct cgroup_setting){"memory"});
    assert_fails(plan(), ENOTSUP, "no cgroup v1 hierarchy has the controller \"memory\"");
    assert_contains(err.hint, "--cgroup-version 2");
    options.cgroup_version = 2;
    assert_ok(plan());
    ck_assert_str_eq(placement.mount_of[0], "unified");
}

TEST(part_of_a_controllers_name_does_not_match)
{
    options.cgroup_version = 2;
    want((struct cgroup_setting){"cpu"});
    assert_fails(plan(), ENOTSUP, "\"cpu\"");
}

TEST(only_version_2_needs_a_mount_when_there_are_no_settings)
{
    put("none", "");
    assert_ok(placement_plan(&placement, &options, "vmm", "none", &err));
    options.cgroup_version = 2;
    assert_fails(placement_plan(&placement, &options, "vmm", "none", &err), ENOTSUP, "not mounted");
}

TEST(an_empty_cpuset_inherits_and_one_that_is_set_is_kept)
{
    static const char *const empty[] = {
        "sets/a/cpuset.mems",      "sets/a/b/cpuset.cpus",    "sets/a/b/cpuset.mems",
        "sets/a/b/vm/cpuset.cpus", "sets/a/b/vm/cpuset.mems", "sets/a/b/vm/tasks",
    };

    put("sets/cpuset.cpus", "0-7\n");
    put("sets/cpuset.mems", "0-1\n");
    put("sets/a/cpuset.cpus", "2-5\n");
    for (size_t i = 0; i < ARRAY_LEN(empty); i++)
        put(empty[i], "\n");
    options.parent_cgroup = "a//b/";
    want((struct cgroup_setting){"cpuset", "cpuset.cpus", "3\n"});

    assert_ok(plan());
    assert_ok(placement_enter(&placement, &err));
    assert_holds("sets/a/cpuset.cpus", "2-5\n");
    assert_holds("sets/a/b/cpuset.cpus", "2-5\n");
    assert_holds("sets/a/b/vm/cpuset.cpus", "3\n");
    assert_holds("sets/a/b/vm/cpuset.mems", "0-1\n");
    assert_holds("sets/a/b/vm/tasks", "0");
}
