/* One virtual machine, from its description to its end. All of this is for the main thread. */
#pragma once

#include "snapshot/stack.h"
#include "snapshot/working_set.h"
#include "vmm/console.h"
#include "vmm/devices.h"
#include "vmm/keyboard.h"
#include "vmm/pager.h"
#include "vmm/tracker.h"
#include "vmm/vcpus.h"
#include "vmm/x86/cpuid.h"

enum machine_state {
    MACHINE_NOT_STARTED,
    MACHINE_RUNNING,
    MACHINE_PAUSED,
    MACHINE_ENDED,  /* by the guest's own doing */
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

/* What is set before the start, and is not part of a snapshot. */
struct machine_options {
    const char *kvm_path;
    bool unconfined; /* no seccomp filters */
    bool boot_timer;
    int serial_fd; /* borrowed, if it is stdout */
    struct limiter_options serial_limiter;
    struct space_options space;
};

/* Runs from the request to boot until the guest says that it is up. */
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
    struct loop loop; /* to be turned only while the machine runs */
    struct guest_memory memory;
    struct pager pager;
    struct vm vm;
    struct working_set working_set; /* of the state that it came from, for its own to inherit */
    struct tracker tracker;         /* open if the description says "track_dirty_pages" */
    struct vcpus vcpus;
    struct cpuid *cpuids; /* what each vCPU was told */
    struct serial serial;
    struct console console;
    struct keyboard keyboard;
    struct devices devices;
    struct mmds mmds;
    struct boot_timer boot_timer;
    _Atomic uint64_t counts[MACHINE_COUNTERS];
};

int machine_init(struct machine *machine, const struct machine_options *options, struct error *err);

/* Sets where the serial port's output goes, from the body of a request. */
int machine_configure_serial(struct machine *machine, json_t *settings, struct error *err);

/* Boots `config`, and leaves the machine running. After a failure it can be tried again. */
int machine_boot(struct machine *machine, struct error *err);

/* Both need a started machine, and do nothing if it is in that state already. */
void machine_pause(struct machine *machine);
void machine_resume(struct machine *machine);

/* Interrupts the guest if the keyboard has something for it. */
void machine_signal_keys(struct machine *machine);

/* The steps that booting and restoring share: */

/* Makes every part that `config` describes. `memory` is only borrowed, and must be blank for
 * huge pages. */
int machine_assemble(struct machine *machine, const struct stack *memory, struct error *err);
/* Undoes machine_assemble. */
void machine_dismantle(struct machine *machine);
/* Gives the guest a new VMGenID, without telling it. */
int machine_renew_generation(struct machine *machine, struct error *err);
/* Leaves the machine paused. There is no way back, even from a failure. */
int machine_start(struct machine *machine, struct error *err);
