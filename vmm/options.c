#include "vmm/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/flags.h"
#include "base/text.h"
#include "vmm/api/http.h"
#include "vmm/config.h"
#include "vmm/paths.h"

#define SIZE_LIMIT_MAX GIB
#define DISK_RESERVE_MAX (UINT64_C(1) << 60)
#define MICROSECONDS_MAX (UINT64_C(1) << 60)

static struct options parsed;

/* An empty module is no filter, and a launcher may pass one. */
static int take_module(void *module, const char *text, struct error *err)
{
    (void)err;
    *(const char **)module = text;
    return 0;
}

static const struct flag flags[] = {
    {"api-sock", FLAG_TEXT, &parsed.api_socket, "PATH",
     "the control socket (default /run/firecracker.socket)"},
    {"config-file", FLAG_TEXT, &parsed.config_file, "PATH",
     "boot the machine that this JSON file describes"},
    {"no-api", FLAG_SWITCH, &parsed.no_api, NULL, "have no control socket; needs --config-file"},
    {"metadata", FLAG_TEXT, &parsed.metadata_file, "PATH", "JSON for the metadata service"},
    {"id", FLAG_TEXT, &parsed.id, "NAME", "the name in the API and the log"},
    {"no-seccomp", FLAG_SWITCH, &parsed.no_seccomp, NULL,
     "install no seccomp filters, which is unsafe"},
    {"one-ring", FLAG_SWITCH, &parsed.one_ring, NULL,
     "make one drive's io_uring at the start, and forbid any other"},
    {"sandboxed", FLAG_SWITCH, &parsed.sandboxed, NULL,
     "as --one-ring, and forbid new sockets too"},
    {"proc-self", FLAG_TEXT, &parsed.proc_self, "PATH",
     "/proc/self, which lets tracked memory use huge pages"},
    {"userfaultfd", FLAG_TEXT, &parsed.userfaultfd, "PATH",
     "/dev/userfaultfd, for a layer that is still being written"},
    {"boot-timer", FLAG_SWITCH, &parsed.boot_timer, NULL,
     "log when the guest says that it has booted"},
    {"kvm", FLAG_TEXT, &parsed.kvm, "PATH", "the KVM device (default /dev/kvm)"},
    {"disk-reserve", FLAG_NUMBER, &parsed.disk_reserve, "BYTES",
     "free space that drives with a top leave on the host", .number = DISK_RESERVE_MAX},
    {"disk-full-event", FLAG_TEXT, &parsed.disk_full_event, "fd:N",
     "an eventfd that counts the drives that wait for room"},
    {"log-path", FLAG_TEXT, &parsed.log_path, "PATH", "a file or FIFO for the log"},
    {"level", FLAG_TEXT, &parsed.level, "LEVEL",
     "Off, Error, Warning, Info (the default) or Debug"},
    {"module", FLAG_CUSTOM, &parsed.module, "FOLDER",
     "log only what comes from this part of the source", .parse = take_module},
    {"show-level", FLAG_SWITCH, &parsed.show_level, NULL, "give each log line's level"},
    {"show-log-origin", FLAG_SWITCH, &parsed.show_origin, NULL, "give each log line's source file"},
    {"metrics-path", FLAG_TEXT, &parsed.metrics_path, "PATH", "a file or FIFO for metrics"},
    {"http-api-max-payload-size", FLAG_NUMBER, &parsed.body_max, "BYTES",
     "of a request's body (default 51200)", .number = SIZE_LIMIT_MAX},
    {"mmds-size-limit", FLAG_NUMBER, &parsed.metadata_max, "BYTES",
     "of the metadata (default: as a body)", .number = SIZE_LIMIT_MAX},
    {"start-time-us", FLAG_NUMBER, &parsed.start_us, "N",
     "the monotonic clock at the jailer's start", .number = MICROSECONDS_MAX},
    {"start-time-cpu-us", FLAG_NUMBER, &parsed.start_cpu_us, "N", "this process's CPU time then",
     .number = MICROSECONDS_MAX},
    {"parent-cpu-time-us", FLAG_NUMBER, &parsed.parent_cpu_us, "N",
     "the CPU time of the jailer's other processes", .number = MICROSECONDS_MAX},
    {"describe-snapshot", FLAG_TEXT, &parsed.snapshot_to_describe, "PATH",
     "print the version of a state file"},
    {"snapshot-version", FLAG_SWITCH, &parsed.snapshot_version, NULL,
     "print the version that is written"},
    {"version", FLAG_SWITCH, &parsed.version, NULL, "print the program's version"},
    {"help", FLAG_SWITCH, &parsed.help, NULL, "print this"},
    {"enable-pci", FLAG_UNSUPPORTED, NULL, NULL, "PCI"},
    {"seccomp-filter", FLAG_UNSUPPORTED, NULL, "PATH", "custom seccomp filters"},
    {0},
};

void options_print_help(void)
{
    puts("Usage: dayfly-vmm [OPTION]...\n"
         "Runs one virtual machine. The guest's console is on stdin and stdout.\n");
    flags_print(flags, 34);
    puts("\nAny PATH may be fd:N, for a descriptor that is inherited.\n\n"
         "Example:\n"
         "  dayfly-vmm --no-api --config-file machine.json");
}

/* As in Firecracker, the words after "--" are ignored, and so are mistakes after --version. */
static int take_flags(char **words, size_t count, struct error *err)
{
    struct flag_parser parser = {flags, words, count, .refuses_repeats = true};
    int stop = flags_parse(&parser, err);

    parsed.help = stop == FLAGS_HELP && !parsed.version;
    if (parsed.version)
        return 0;
    if (stop == FLAGS_OPERAND || stop == FLAGS_UNKNOWN)
        return error_set(err, EINVAL, "%s is not an option", parser.word);
    return stop;
}

int options_parse(struct options *options, int argc, char **argv, struct error *err)
{
    parsed = (struct options){
        .as_firecracker = argc > 0 && text_after(basename(argv[0]), "firecracker"),
        .api_socket = "/run/firecracker.socket",
        .id = "anonymous-instance",
        .kvm = "/dev/kvm",
        .body_max = HTTP_BODY_MAX,
        .metadata_max = OPTION_ABSENT,
        .start_us = OPTION_ABSENT,
        .start_cpu_us = OPTION_ABSENT,
    };
    TRY(take_flags(argv + 1, (size_t)MAX(argc - 1, 0), err));
    parsed.one_ring |= parsed.sandboxed;
    *options = parsed;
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
