#include "vmm/x86/kvmclock.h"

#include <errno.h>

#include "base/clock.h"
#include "vmm/x86/msr.h"

/* Two ioctls count as simultaneous if they take less than this. Preemption can force a retry. */
#define MOMENT_NS 100000
#define TRIES_MAX 5

/* Stored in snapshots. */
struct moment {
    uint64_t clock_ns, tsc;
};

int kvmclock_save(const struct vm *vm, int vcpu, struct state_writer *writer, struct error *err)
{
    struct moment saved;

    for (unsigned try = 0; try < TRIES_MAX; try++) {
        struct kvm_clock_data clock = {0};
        int64_t start = clock_now();

        TRY(msr_read_tsc(vcpu, &saved.tsc, err));
        TRY(KVM_CALL(vm->fd, KVM_GET_CLOCK, &clock, err));
        saved.clock_ns = clock.clock;
        if (clock_now() - start < MOMENT_NS)
            break;
    }
    state_put(writer, "CLCK", &saved, sizeof saved);
    state_put(writer, "WALL", &(int64_t){clock_ns(CLOCK_REALTIME)}, sizeof(int64_t));
    return 0;
}

static uint64_t clock_at(const struct moment *known, uint64_t tsc, int tsc_khz)
{
    __int128 cycles = (int64_t)(tsc - known->tsc);

    return known->clock_ns + (uint64_t)(tsc_khz > 0 ? cycles * NS_PER_MS / tsc_khz : 0);
}

static int read_moment(struct state_reader *reader, bool catch_up, struct moment *saved,
                       struct error *err)
{
    int64_t now = clock_ns(CLOCK_REALTIME), then = 0;

    TRY(state_get(reader, "CLCK", saved, sizeof *saved, err));
    TRY(state_get(reader, "WALL", &then, sizeof then, err));
    if (catch_up && then <= 0)
        return error_set(err, EBADMSG, "the state is corrupt: it was saved before 1970");
    if (catch_up && then < now)
        saved->clock_ns += (uint64_t)(now - then);
    return 0;
}

int kvmclock_restore(const struct vm *vm, int vcpu, bool catch_up, struct state_reader *reader,
                     struct error *err)
{
    int tsc_khz = KVM_CALL(vcpu, KVM_GET_TSC_KHZ, 0, err);
    struct moment saved;

    TRY(tsc_khz);
    TRY(read_moment(reader, catch_up, &saved, err));
    for (unsigned try = 0; try < TRIES_MAX; try++) {
        int64_t start = clock_now();
        uint64_t tsc;

        TRY(msr_read_tsc(vcpu, &tsc, err));

        /* With no flags, the guest's monotonic time continues from where it stopped. */
        struct kvm_clock_data clock = {.clock = clock_at(&saved, tsc, tsc_khz)};
        TRY(KVM_CALL(vm->fd, KVM_SET_CLOCK, &clock, err));
        if (clock_now() - start < MOMENT_NS)
            break;
    }
    return 0;
}
