/* Reads the kernel's memory statistics, and adjusts a cgroup that is in use. Each function works on
 * cgroup v1 and v2, and treats a cgroup that does not exist as one that uses nothing. */
#pragma once

#include <sys/types.h>

#include "jailer/cgroup.h"

struct cgroup_usage {
    uint64_t used_bytes;  /* what the kernel cannot reclaim without swap */
    uint64_t cache_bytes; /* page cache, which the kernel can reclaim */
    /* These two counters start when the cgroup is created. */
    uint64_t major_faults;
    uint64_t refault_bytes; /* page cache that was evicted and then read again */
};

struct host_usage {
    uint64_t available_bytes; /* includes free swap; UINT64_MAX if the kernel does not say */
    bool has_psi;
    uint64_t stall_ns; /* the total time since boot in which some task waited for memory */
};

struct process_usage {
    uint64_t resident_bytes; /* 0 once the process has begun to exit */
    uint64_t private_bytes;  /* the part of resident_bytes that no file backs */
};

/* Reads the memory use of a cgroup, including its descendants. */
struct cgroup_usage accounting_read_cgroup(const struct cgroup *cgroup);
struct host_usage accounting_read_host(void);
struct process_usage accounting_read_process(pid_t pid);

/* Returns true if the OOM killer has killed a process in the cgroup, whether because of any
 * cgroup's limit or because the host ran out of memory. */
bool accounting_saw_oom_kill(const struct cgroup *cgroup);

/* Sets the hard limit on memory, unless it has that value already. On cgroup v2, the kernel also
 * reclaims memory and throttles allocations above `high_bytes`. */
int accounting_cap_memory(const struct cgroup *cgroup, uint64_t high_bytes, uint64_t max_bytes,
                          struct error *err);

/* Changes the CPU quota. 100 percent is one whole processor. */
int accounting_limit_cpu(const struct cgroup *cgroup, uint64_t percent, struct error *err);
