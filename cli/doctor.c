#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "base/spawn.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "jailer/cgroup.h"
#include "net/diagnosis.h"
#include "net/policy.h"
#include "store/bake.h"
#include "store/disk_space.h"
#include "store/home.h"
#include "store/nameless.h"
#include "store/registry.h"

#define FREE_SPACE_MIN (2 * GIB)

static bool only_kvm, selftest;

static int check_kvm(struct error *err)
{
    (void)err;
    return dayfly_check_kvm();
}

static int check_root(struct error *err)
{
    AUTO_CLOSE int run = home_open(HOME_RUN, err);

    return run;
}

static int check_installation(struct error *err)
{
    return stamp_make(&(struct stamp){0}, &(struct template){.cpu_level = CPU_HOST}, err);
}

/* Makes a cgroup as a sandbox would, and starts a process in it with a jail's namespaces. */
static int check_jail(struct error *err)
{
    struct cgroup_limits limits = {100, GIB, 8};
    struct sandbox_id id;
    struct cgroup cgroup = {0};
    struct error ignored;
    bool is_child = false;
    pid_t pid = -1;

    if (sandbox_id_make(&id, err) == 0 &&
        cgroup_plan(&cgroup, id.text, CGROUP_UNDER_DAYFLY, err) == 0 &&
        cgroup_create(&cgroup, &limits, err) == 0)
        pid = cgroup_fork(&cgroup, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET, NULL,
                          &is_child, err);
    if (is_child)
        _exit(pid == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    if (pid > 0 && spawn_reap(pid) != 0)
        pid = error_set(err, EPERM, "a process cannot enter a cgroup");
    for (unsigned i = 0; i < cgroup.count; i++)
        cgroup_remove(cgroup.places[i].path, &ignored);
    if (pid > 0)
        return 0;
    return error_hint(
        err,
        "run as root, with the cpu, memory and pids controllers mounted writable at "
        "/sys/fs/cgroup; a container must be privileged and share the host's cgroup namespace");
}

static int check_seccomp(struct error *err)
{
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_KILL_PROCESS}) ==
        0)
        return 0;
    error_record_errno(err, "cannot use seccomp filters");
    return error_hint(err, "use a kernel with CONFIG_SECCOMP_FILTER");
}

static int check_store(struct error *err)
{
    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    TRY(disks);
    AUTO_CLOSE int file = nameless_make(disks, err);
    TRY(file);
    struct statvfs space;
    uint64_t reserve;

    TRY(disk_reserve_find(disks, &reserve, err));
    TRY(disk_reserve_check(disks, reserve, err));
    if (fstatvfs(disks, &space) < 0 || space.f_bavail * space.f_frsize >= FREE_SPACE_MIN)
        return 0;
    error_record(err, ENOSPC, "only %s are free for templates and disks",
                 brief_bytes(space.f_bavail * space.f_frsize).text);
    return error_hint(err, "free some space, or set DAYFLY_HOME to a larger file system");
}

static int check_io_uring(struct error *err)
{
    AUTO_CLOSE int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    AUTO_CLOSE int setting = open("/proc/sys/kernel/io_uring_disabled", O_RDONLY | O_CLOEXEC);
    char disabled = '0';

    /* If the setting is 1, root can use io_uring, but an unprivileged VMM cannot. */
    if (ring >= 0 && (read(setting, &disabled, 1) != 1 || disabled == '0'))
        return 0;
    error_record(err, EPERM, "io_uring is forbidden, so disks fall back to plain reads and writes");
    return error_hint(err, "for faster disks, run \"sysctl kernel.io_uring_disabled=0\"");
}

static int check_image_tools(struct error *err)
{
    static const char *const tools[][2] = {{"mmdebstrap", "mmdebstrap"}, {"mke2fs", "e2fsprogs"},
                                           {"depmod", "kmod"},           {"cpio", "cpio"},
                                           {"xz", "xz-utils"},           {"zstd", "zstd"}};
    static const char *const folders[] = {"/usr/sbin", "/usr/bin", "/sbin", "/bin"};
    char missing[128] = "";

    for (size_t i = 0; i < ARRAY_LEN(tools); i++) {
        bool found = false;

        for (size_t j = 0; j < ARRAY_LEN(folders) && !found; j++) {
            char path[64];

            text_format(path, sizeof path, "%s/%s", folders[j], tools[i][0]);
            found = access(path, X_OK) == 0;
        }
        if (!found)
            text_append(missing, sizeof missing, " %s", tools[i][1]);
    }
    if (!missing[0])
        return 0;
    error_record(err, ENOENT, "templates cannot be built here without:%s", missing);
    return error_hint(err, "run \"apt-get install%s\"", missing);
}

static int check_network(struct error *err)
{
    AUTO(policy_free) struct policy usual = {0};
    AUTO_JSON *document = json_object();

    policy_choose_pool(document);
    TRY(policy_load(&usual, document, err));
    if (access("/dev/net/tun", F_OK) < 0) {
        error_record_errno(err, "cannot find /dev/net/tun");
        return error_hint(err, "run \"modprobe tun\"; in a container, pass /dev/net/tun in");
    }
    return diagnose_pool(usual.pool, err);
}

static const struct check kvm_checks[] = {{"kvm", check_kvm, CHECK_REQUIRED}, {0}};

static const struct check host_checks[] = {
    {"root", check_root, CHECK_REQUIRED},
    {"kernel", check_kernel, CHECK_REQUIRED},
    {"installation", check_installation, CHECK_REQUIRED},
    {"jail", check_jail, CHECK_REQUIRED},
    {"seccomp", check_seccomp, CHECK_REQUIRED},
    {"store", check_store, CHECK_REQUIRED},
    {"network", check_network, CHECK_REQUIRED},
    {"firewall", diagnose_firewall, CHECK_REQUIRED},
    {"kernel age", check_kernel_age, CHECK_ADVISES},
    {"io_uring", check_io_uring, CHECK_ADVISES},
    {"create latency", check_create_latency, CHECK_ADVISES},
    {"vCPU latency", check_vcpu_latency, CHECK_ADVISES},
    {"image tools", check_image_tools, CHECK_ADVISES},
    {0},
};

/* Records the result of one check, and prints it unless --json was given. `err` is NULL if the
 * check passed. */
static void report(const struct check *check, const struct error *err, json_t *findings)
{
    const char *verdict = !err ? "ok" : check->weight == CHECK_ADVISES ? "warning" : "failed";
    const char *message = err ? err->message : check->finding;
    const char *hint = err && err->hint[0] ? err->hint : NULL;

    json_array_append_new(findings, json_pack("{ss ss ss* ss*}", "check", check->name, "verdict",
                                              verdict, "message", message, "hint", hint));
    if (wants_json)
        return;
    printf("%-8s %s%s%s\n", verdict, check->name, message ? ": " : "", message ?: "");
    if (hint)
        printf("         hint: %s\n", hint);
    fflush(stdout);
}

static bool run_checks(const struct check *check, json_t *findings)
{
    bool is_healthy = true;

    for (; check->name; check++) {
        struct error *err = last_error();
        bool passed =
            (check->run ? check->run(err) : selftest_in_each_guest(check->examine, err)) >= 0;

        report(check, passed ? NULL : err, findings);
        is_healthy &= passed || check->weight == CHECK_ADVISES;
        if (!passed && check->weight == CHECK_PREPARES)
            break;
    }
    return is_healthy;
}

static int examine(char **operands)
{
    AUTO_JSON *findings = json_array();

    (void)operands;
    if (only_kvm && selftest)
        return verb_refuse("--kvm and --selftest exclude one another");
    dayfly_sweep();

    bool is_healthy = run_checks(kvm_checks, findings);
    if (!only_kvm)
        is_healthy &= run_checks(host_checks, findings);
    if (selftest && is_healthy) {
        is_healthy = run_checks(selftest_checks, findings);
        selftest_clean_up();
    }
    if (wants_json)
        print_json(json_incref(findings));
    return is_healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct verb verb_doctor = {
    "doctor",
    "",
    examine,
    "Say what this host lacks, and how to mend it",
    "dayfly doctor",
    "The exit status is 1 if sandboxes cannot run here.",
    (const struct flag[]){
        {"kvm", FLAG_SWITCH, &only_kvm, NULL, "check only that /dev/kvm can run stock Linux"},
        {"selftest", FLAG_SWITCH, &selftest, NULL,
         "then boot, restore and fork a guest with several vCPUs, and examine it"},
        FLAGS_OF(json_flags),
        {0},
    },
};
