/* One virtual machine, from its description to its end. Only the main thread may call these. */
#pragma once

#include "snapshot/stack.h"
#include "snapshot/working_set.h"
#include "vmm/console.h"
#include "vmm/devices.h"
#include "vmm/fetcher.h"
#include "vmm/keyboard.h"
#include "vmm/mirrors.h"
#include "vmm/pager.h"
#include "vmm/tracker.h"
#include "vmm/vcpus.h"
#include "vmm/x86/cpuid.h"

enum machine_state {
    MACHINE_NOT_STARTED,
    MACHINE_RUNNING,
    MACHINE_PAUSED,
    MACHINE_ENDED,  /* the guest powered off, rebooted or panicked */
    MACHINE_FAILED, /* KVM or the host could not go on */
};

enum machine_counter {
    MACHINE_PORT_READS,
    MACHINE_PORT_WRITES,
    MACHINE_MMIO_READS,
    MACHINE_MMIO_WRITES,
    MACHINE_VCPU_FAILURES,
    MACHINE_KEYBOARD_READS,
    MACHINE_KEYBOARD_WRITES,
    MACHINE_KEYBOARD_RESETS,
    MACHINE_COUNTERS
};

/* Settings that are made before the start, and are not part of a snapshot. */
struct machine_options {
    const char *kvm_path;
    bool unconfined; /* install no seccomp filters */
    bool boot_timer;

    int serial_fd; /* borrowed if it is stdout, and owned otherwise */
    struct limiter_options serial_limiter;
    struct space_options space;
    int pagemap;     /* the VMM's own pagemap, or -1; see tracker.h */
    int userfaultfd; /* for a layer that is still being written, or -1; see fetcher.h */
};

/* Measures the time from the boot request until the guest signals that it is up. */
struct boot_timer {
    _Atomic bool running;
    int64_t start, cpu_start;
};

struct machine {
    enum machine_state state;
    struct config config;
    struct machine_options options;
    struct claims claims;
    int kvm;
    struct loop loop; /* the devices' event loop, which runs only while the machine does */
    struct guest_memory memory;
    struct pager pager;
    struct fetcher fetcher;
    struct vm vm;
    struct working_set working_set; /* from the restored state; new snapshots inherit it */
    bool rehearsing;                /* its layers must list exactly the pages that were written */
    struct tracker tracker;         /* open if the description says "track_dirty_pages" */
    struct vcpus vcpus;
    struct cpuid *cpuids; /* the CPUID that each vCPU sees */
    struct serial serial;
    struct console console;
    struct keyboard keyboard;
    struct devices devices;
    struct mirrors mirrors;
    struct mmds mmds;
    struct boot_timer boot_timer;
    _Atomic uint64_t counts[MACHINE_COUNTERS];
};

int machine_init(struct machine *machine, const struct machine_options *options, struct error *err);

/* Sets where the serial port's output goes, from the body of a request. */
int machine_configure_serial(struct machine *machine, json_t *settings, struct error *err);

/* Boots the machine's `config`, and leaves it running. After a failure, it can be called again. */
int machine_boot(struct machine *machine, struct error *err);

/* These need a started machine. They do nothing if it is already paused, or already running. */
void machine_pause(struct machine *machine);
void machine_resume(struct machine *machine);

/* Interrupts the guest if the keyboard has output for it. */
void machine_signal_keys(struct machine *machine);

/* The remaining functions are the steps that booting and restoring share. */

/* Creates every part that the machine's `config` describes. It only borrows `memory`, which must be
 * a blank stack if the machine uses huge pages. With `defers_log`, a machine that tracks its memory
 * relies on its pagemap until the first save. */
int machine_assemble(struct machine *machine, const struct stack *memory, bool defers_log,
                     struct error *err);
/* Undoes machine_assemble. */
void machine_dismantle(struct machine *machine);
/* Writes a new VMGenID into guest memory, without notifying the guest. */
int machine_renew_generation(struct machine *machine, struct error *err);
/* Starts the vCPU threads and installs their seccomp filters, leaving the machine paused. This
 * cannot be undone, even if it fails. */
int machine_start(struct machine *machine, struct error *err);
