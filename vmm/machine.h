/* One virtual machine, from its description to its end. All of this is for the main thread. */
#pragma once

#include "snapshot/stack.h"
#include "vmm/console.h"
#include "vmm/devices.h"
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

struct machine {
    enum machine_state state;
    struct config config;
    const char *kvm_path;
    int kvm;
    bool unconfined;  /* no seccomp filters; set before the start */
    struct loop loop; /* to be turned only while the machine runs */
    struct guest_memory memory;
    struct vm vm;
    struct tracker tracker; /* open if the description says "track_dirty_pages" */
    struct vcpus vcpus;
    struct cpuid *cpuids; /* what each vCPU was told */
    struct serial serial;
    struct console console;
    struct devices devices;
};

int machine_init(struct machine *machine, const char *kvm_path, struct error *err);

/* Boots `config`, and leaves the machine running. After a failure it can be tried again. */
int machine_boot(struct machine *machine, struct error *err);

/* Both need a started machine, and do nothing if it is in that state already. */
void machine_pause(struct machine *machine);
void machine_resume(struct machine *machine);

/* The steps that booting and restoring share: */

/* Makes every part that `config` describes. `memory` is only borrowed. */
int machine_assemble(struct machine *machine, const struct stack *memory, struct error *err);
/* Undoes machine_assemble. */
void machine_dismantle(struct machine *machine);
/* Gives the guest a new VMGenID, without telling it. */
int machine_renew_generation(struct machine *machine, struct error *err);
/* Leaves the machine paused. There is no way back, even from a failure. */
int machine_start(struct machine *machine, struct error *err);
