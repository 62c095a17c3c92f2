/* dayfly-vmm's command line. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* The strings point into argv. A string is NULL if it has no default and was not given. */
struct options {
    /* The program's name starts with "firecracker". See docs/firecracker.md for the effects. */
    bool as_firecracker;
    const char *api_socket, *config_file, *metadata_file, *id, *kvm;
    const char *log_path, *level, *module, *metrics_path, *snapshot_to_describe;
    const char *disk_full_event;
    const char *proc_self, *userfaultfd;
    bool no_api, no_seccomp, one_ring, sandboxed, boot_timer, show_level, show_origin;
    bool help, version, snapshot_version;
    uint64_t body_max, metadata_max, disk_reserve;
    uint64_t start_us, start_cpu_us; /* OPTION_ABSENT if they were not given */
    uint64_t parent_cpu_us;
};

#define OPTION_ABSENT UINT64_MAX

int options_parse(struct options *options, int argc, char **argv, struct error *err);
void options_print_help(void);
