#include "jailer/accounting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"

#define ACCOUNT_SIZE_MAX (64 * KIB)

/* Opens the cgroup's directory in the hierarchy that has `file`. Returns -1 if none has it. */
static int open_place_with(const struct cgroup *cgroup, const char *file)
{
    for (unsigned i = 0; i < cgroup->count; i++) {
        AUTO_CLOSE int dir = folder_open(AT_FDCWD, cgroup->places[i].path);

        if (dir >= 0 && faccessat(dir, file, F_OK, 0) == 0)
            return fd_take(&dir);
    }
    return -1;
}

/* Returns the file's text, which the caller frees, or NULL if it cannot be read. */
static char *read_account(int dir, const char *file)
{
    struct blob text;

    if (file_read(dir, file, ACCOUNT_SIZE_MAX, &text, &(struct error){0}) < 0)
        blob_free(&text);
    return (char *)text.data;
}

static char *read_cgroup_account(const struct cgroup *cgroup, const char *file)
{
    AUTO_CLOSE int dir = open_place_with(cgroup, file);

    return read_account(dir, file);
}

/* Returns the number on the line that starts with `key` and a space, or else `otherwise`. */
static uint64_t find_number(const char *account, const char *key, uint64_t otherwise)
{
    for (const char *line = account; line && *line;
         line = text_after(strchrnul(line, '\n'), "\n")) {
        const char *rest = text_after(line, key);

        if (rest && *rest == ' ')
            return strtoull(rest, NULL, 10);
    }
    return otherwise;
}

/* Reads a key of memory.stat. On cgroup v1, only the keys that start with "total_" include
 * descendants. */
static uint64_t find_total(const char *account, const char *key)
{
    char total[48];

    text_format(total, sizeof total, "total_%s", key);
    return find_number(account, total, find_number(account, key, 0));
}

/* All figures come from one read of memory.stat. Subtracting the cache from memory.current would
 * overstate the use whenever the cache shrinks between the two reads. */
struct cgroup_usage accounting_read_cgroup(const struct cgroup *cgroup)
{
    AUTO_FREE char *stat = read_cgroup_account(cgroup, "memory.stat");
    uint64_t kernel = find_total(stat, "kernel");

    kernel -= MIN(kernel, find_total(stat, "slab_reclaimable"));
    return (struct cgroup_usage){
        .used_bytes = find_total(stat, "active_anon") + find_total(stat, "inactive_anon") +
                      find_total(stat, "unevictable") + kernel,
        .cache_bytes = find_total(stat, "active_file") + find_total(stat, "inactive_file"),
        .major_faults = find_total(stat, "pgmajfault"),
        .refault_bytes = find_total(stat, "workingset_refault_file") * PAGE_BYTES,
    };
}

struct host_usage accounting_read_host(void)
{
    AUTO_FREE char *memory = read_account(AT_FDCWD, "/proc/meminfo");
    AUTO_FREE char *pressure = read_account(AT_FDCWD, "/proc/pressure/memory");
    const char *some = pressure ? strstr(pressure, "total=") : NULL;
    uint64_t available_kib = find_number(memory, "MemAvailable:", UINT64_MAX);

    return (struct host_usage){
        .available_bytes = available_kib == UINT64_MAX
                               ? UINT64_MAX
                               : (available_kib + find_number(memory, "SwapFree:", 0)) * KIB,
        .has_psi = some != NULL,
        .stall_ns = some ? strtoull(some + strlen("total="), NULL, 10) * NS_PER_US : 0,
    };
}

/* Unlike most files in /proc/PID, statm can be read while the process is stuck in a page fault. */
struct process_usage accounting_read_process(pid_t pid)
{
    char path[32], *rest;

    text_format(path, sizeof path, "/proc/%d/statm", pid);

    AUTO_FREE char *statm = read_account(AT_FDCWD, path);
    if (!statm)
        return (struct process_usage){0};

    uint64_t resident = strtoull(strchrnul(statm, ' '), &rest, 10);
    uint64_t shared = strtoull(rest, NULL, 10);
    return (struct process_usage){resident * PAGE_BYTES,
                                  (resident - MIN(resident, shared)) * PAGE_BYTES};
}

bool accounting_saw_oom_kill(const struct cgroup *cgroup)
{
    AUTO_FREE char *events = read_cgroup_account(cgroup, "memory.events")
                                 ?: read_cgroup_account(cgroup, "memory.oom_control");

    return find_number(events, "oom_kill", 0) > 0;
}

static int set_number(int dir, const char *file, uint64_t value, struct error *err)
{
    AUTO_FREE char *present = read_account(dir, file);
    char text[24];

    text_format(text, sizeof text, "%" PRIu64, value);
    return present && strtoull(present, NULL, 10) == value ? 0 : file_set(dir, file, text, err);
}

int accounting_cap_memory(const struct cgroup *cgroup, uint64_t high_bytes, uint64_t max_bytes,
                          struct error *err)
{
    AUTO_CLOSE int dir = open_place_with(cgroup, "memory.stat");

    if (dir < 0)
        return 0;
    if (faccessat(dir, "memory.max", F_OK, 0) < 0)
        return set_number(dir, "memory.limit_in_bytes", max_bytes, err);
    TRY(set_number(dir, "memory.high", high_bytes, err));
    return set_number(dir, "memory.max", max_bytes, err);
}

int accounting_limit_cpu(const struct cgroup *cgroup, uint64_t percent, struct error *err)
{
    uint64_t quota_us = percent * CGROUP_CPU_PERIOD_US / 100;
    AUTO_CLOSE int version_2 = open_place_with(cgroup, "cpu.max");
    AUTO_CLOSE int version_1 = open_place_with(cgroup, "cpu.cfs_quota_us");

    if (version_2 >= 0)
        return set_number(version_2, "cpu.max", quota_us, err);
    if (version_1 < 0 || set_number(version_1, "cpu.cfs_quota_us", quota_us, err) == 0)
        return 0;
    /* cgroup v1 refuses a quota above an ancestor's. The ancestor's is then the tighter limit, so
     * this cgroup needs none. */
    return err->code == EINVAL ? file_set(version_1, "cpu.cfs_quota_us", "-1", err) : -1;
}
