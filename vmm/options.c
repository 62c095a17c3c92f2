#include "vmm/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "vmm/api/http.h"
#include "vmm/config.h"
#include "vmm/paths.h"

#define SIZE_LIMIT_MAX GIB
#define DISK_RESERVE_MAX (UINT64_C(1) << 60)
#define MICROSECONDS_MAX (UINT64_C(1) << 60)

#define IN_OPTIONS(member) offsetof(struct options, member)

/* One with no `value` sets a bool; with a `max`, a uint64_t; and otherwise a string. One with no
 * `help` is refused, for want of `feature`. */
static const struct flag {
    const char *name, *value, *help;
    size_t offset;
    uint64_t max;
    const char *feature;
} flags[] = {
    {"api-sock", "PATH", "the control socket (default /run/firecracker.socket)",
     IN_OPTIONS(api_socket)},
    {"config-file", "PATH", "boot the machine that this JSON file describes",
     IN_OPTIONS(config_file)},
    {"no-api", NULL, "have no control socket; needs --config-file", IN_OPTIONS(no_api)},
    {"metadata", "PATH", "JSON for the metadata service", IN_OPTIONS(metadata_file)},
    {"id", "NAME", "the name in the API and the log", IN_OPTIONS(id)},
    {"no-seccomp", NULL, "install no seccomp filters, which is unsafe", IN_OPTIONS(no_seccomp)},
    {"one-ring", NULL, "make one drive's io_uring at the start, and forbid any other",
     IN_OPTIONS(one_ring)},
    {"boot-timer", NULL, "log when the guest says that it has booted", IN_OPTIONS(boot_timer)},
    {"kvm", "PATH", "the KVM device (default /dev/kvm)", IN_OPTIONS(kvm)},
    {"disk-reserve", "BYTES", "free space that drives with a top leave on the host",
     IN_OPTIONS(disk_reserve), DISK_RESERVE_MAX},
    {"disk-full-event", "fd:N", "an eventfd that counts the drives that wait for room",
     IN_OPTIONS(disk_full_event)},
    {"log-path", "PATH", "a file or FIFO for the log", IN_OPTIONS(log_path)},
    {"level", "LEVEL", "Off, Error, Warning, Info (the default) or Debug", IN_OPTIONS(level)},
    {"module", "FOLDER", "log only what comes from this part of the source", IN_OPTIONS(module)},
    {"show-level", NULL, "give each log line's level", IN_OPTIONS(show_level)},
    {"show-log-origin", NULL, "give each log line's source file", IN_OPTIONS(show_origin)},
    {"metrics-path", "PATH", "a file or FIFO for metrics", IN_OPTIONS(metrics_path)},
    {"http-api-max-payload-size", "BYTES", "of a request's body (default 51200)",
     IN_OPTIONS(body_max), SIZE_LIMIT_MAX},
    {"mmds-size-limit", "BYTES", "of the metadata (default: as a body)", IN_OPTIONS(metadata_max),
     SIZE_LIMIT_MAX},
    {"start-time-us", "N", "the monotonic clock at the jailer's start", IN_OPTIONS(start_us),
     MICROSECONDS_MAX},
    {"start-time-cpu-us", "N", "this process's CPU time then", IN_OPTIONS(start_cpu_us),
     MICROSECONDS_MAX},
    {"parent-cpu-time-us", "N", "the CPU time of the jailer's other processes",
     IN_OPTIONS(parent_cpu_us), MICROSECONDS_MAX},
    {"describe-snapshot", "PATH", "print the version of a state file",
     IN_OPTIONS(snapshot_to_describe)},
    {"snapshot-version", NULL, "print the version that is written", IN_OPTIONS(snapshot_version)},
    {"version", NULL, "print the program's version", IN_OPTIONS(version)},
    {"help", NULL, "print this", IN_OPTIONS(help)},
    {"enable-pci", .feature = "PCI"},
    {"seccomp-filter", "PATH", .feature = "custom seccomp filters"},
};

void options_print_help(void)
{
    puts("Usage: dayfly-vmm [OPTION]...\n"
         "Runs one virtual machine. The guest's console is on stdin and stdout.\n");
    for (const struct flag *flag = flags; flag < flags + ARRAY_LEN(flags); flag++) {
        char usage[64];

        text_format(usage, sizeof usage, "--%s %s", flag->name, flag->value ?: "");
        if (flag->help)
            printf("  %-34s %s\n", usage, flag->help);
    }
    puts("\nAny PATH may be fd:N, for a descriptor that is inherited.\n\n"
         "Example:\n"
         "  dayfly-vmm --no-api --config-file machine.json");
}

static int take(struct options *options, const struct flag *flag, struct error *err)
{
    void *out = (char *)options + flag->offset;

    if (flag->feature)
        return error_set(err, ENOTSUP, "--%s is not supported: Dayfly has no %s", flag->name,
                         flag->feature);
    if (!flag->value)
        *(bool *)out = true;
    else if (!flag->max)
        *(const char **)out = optarg;
    else if (!text_to_number(optarg, flag->max, out))
        return error_set(err, EINVAL, "--%s takes a number up to %" PRIu64, flag->name, flag->max);
    return 0;
}

/* Words after a "--" are passed over, as Firecracker does. */
static int take_all(struct options *options, int argc, char **argv, struct error *err)
{
    struct option known[ARRAY_LEN(flags) + 1] = {0};
    bool seen[ARRAY_LEN(flags)] = {0};

    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        known[i] = (struct option){flags[i].name, flags[i].value != NULL, NULL, (int)i};
    for (int next = 1;
         next < argc && strcmp(argv[next], "--") != 0 && !options->help && !options->version;
         next = optind) {
        const char *word = argv[next];
        int found = getopt_long(argc, argv, "+:h", known, NULL);

        if (found == 'h') {
            options->help = true;
            break;
        }
        if (found < 0 || (size_t)found >= ARRAY_LEN(flags) ||
            !text_after(word + 2, flags[found].name))
            return error_set(err, EINVAL, "%s %s", word,
                             found == ':' ? "needs a value" : "is not an option");
        if (seen[found])
            return error_set(err, EINVAL, "--%s is given twice", flags[found].name);
        seen[found] = true;
        TRY(take(options, &flags[found], err));
    }
    return 0;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    *options = (struct options){
        .as_firecracker = argc > 0 && text_after(basename(argv[0]), "firecracker"),
        .api_socket = "/run/firecracker.socket",
        .id = "anonymous-instance",
        .kvm = "/dev/kvm",
        .body_max = HTTP_BODY_MAX,
        .metadata_max = OPTION_ABSENT,
        .start_us = OPTION_ABSENT,
        .start_cpu_us = OPTION_ABSENT,
    };
    optind = 0;
    TRY(take_all(options, argc, argv, err));
    if (options->help || options->version)
        return 0;
    if (options->no_api && !options->config_file)
        return error_set(err, EINVAL, "--no-api needs --config-file");
    if (options->disk_full_event && !path_is_descriptor(options->disk_full_event))
        return error_set(err, EINVAL, "--disk-full-event takes a descriptor, such as fd:5");
    if (!text_is_name(options->id, ID_MAX, "-"))
        return error_set(err, EINVAL, "an id has 1 to 64 letters, digits and hyphens");
    if (options->metadata_max == OPTION_ABSENT)
        options->metadata_max = options->body_max;
    return 0;
}
