/* The vCPUs and their threads.
 *
 * A vCPU thread answers only the exits that `try_exit` knows. It hands every other to the main
 * thread and waits, so devices need no locks and a vCPU thread needs few system calls. */
#pragma once

#include <pthread.h>

#include "base/loop.h"
#include "vmm/config.h"
#include "vmm/vm.h"

struct vcpu {
    struct vcpus *vcpus;
    unsigned index;
    int fd;
    struct kvm_run *run;
    int run_errno; /* why KVM_RUN failed, or 0 */
    pthread_t thread;
    bool needs_main, parked;
};

struct vcpu_handlers {
    void *context;
    /* Runs on the vCPU's thread. Returning false passes the exit to `handle_exit`. */
    bool (*try_exit)(void *context, struct kvm_run *run);
    /* Runs on the main thread. Returning false stops that vCPU permanently. */
    bool (*handle_exit)(void *context, struct vcpu *vcpu);
};

struct vcpus {
    struct vcpu each[VCPUS_MAX];
    unsigned count;
    size_t run_size;
    struct vcpu_handlers handlers;
    struct loop *loop;
    struct watch attention; /* signalled when a vCPU needs the main thread or has parked */
    bool confined;

    pthread_mutex_t lock; /* guards `paused`, `stopped` and each vCPU's flags */
    pthread_cond_t changed;
    bool paused;
    uint32_t stopped; /* a bit for each vCPU */
};

int vcpus_create(struct vcpus *vcpus, const struct vm *vm, unsigned count, struct loop *loop,
                 const struct vcpu_handlers *handlers, struct error *err);
/* Call this only before vcpus_start, because the threads run until the process ends. It is safe on
 * a zeroed struct. */
void vcpus_close(struct vcpus *vcpus);

/* Starts the threads in the paused state, under their seccomp filter if `confined` is set. A
 * failure can leave some threads running, so the process must then exit. */
int vcpus_start(struct vcpus *vcpus, bool confined, struct error *err);

/* Returns once every vCPU is outside the guest, with no I/O half done. */
void vcpus_pause(struct vcpus *vcpus);
void vcpus_resume(struct vcpus *vcpus);
