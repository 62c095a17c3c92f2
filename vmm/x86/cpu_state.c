#include "vmm/x86/cpu_state.h"

#include <cpuid.h>
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "vmm/x86/fit_proof.h"
#include "vmm/x86/msr.h"

#define XSAVE_SIZE_MAX (64 * KIB)
#define XSAVE_PARTS_IN_USE (512 / sizeof(uint64_t)) /* the first word of the header */
#define XSAVE_X87_AND_SSE 3
/* The TSC rates that two boots of one host measure differ by about this many parts per million. */
#define TSC_TOLERANCE_PPM 1000

/* KVM's structures are a stable interface, so they are stored as they are. */
struct registers {
    struct kvm_mp_state run_state;
    uint32_t tsc_khz;
    struct kvm_regs general;
    struct kvm_sregs special;
    struct kvm_xcrs extended_control;
    struct kvm_debugregs debug;
    struct kvm_lapic_state lapic;
    struct kvm_vcpu_events events;
};
_Static_assert(sizeof(struct registers) == 2072, "this layout is stored");

static size_t xsave_size(const struct vm *vm)
{
    size_t size = (size_t)vm_capability(vm, KVM_CAP_XSAVE2);

    return MAX(size, sizeof(struct kvm_xsave));
}

static int read_xsave(int vcpu, void *xsave, size_t size, struct error *err)
{
    if (size > sizeof(struct kvm_xsave))
        return KVM_CALL(vcpu, KVM_GET_XSAVE2, xsave, err);
    return KVM_CALL(vcpu, KVM_GET_XSAVE, xsave, err);
}

/* The run state is read first, because that makes KVM accept pending events, which changes the
 * other registers. The events are read last, because any read can change them. */
int cpu_state_save(const struct vm *vm, int vcpu, const struct cpuid *cpuid, bool baseline,
                   struct state_writer *writer, struct error *err)
{
    struct kvm_msr_entry msrs[MSRS_MAX];
    struct registers saved = {0};
    size_t size = xsave_size(vm);
    AUTO_FREE void *xsave = calloc(1, size);
    int tsc_khz, msr_count;

    if (!xsave)
        return error_errno(err, "cannot save a vCPU");
    TRY(KVM_CALL(vcpu, KVM_GET_MP_STATE, &saved.run_state, err));
    TRY(KVM_CALL(vcpu, KVM_GET_REGS, &saved.general, err));
    TRY(KVM_CALL(vcpu, KVM_GET_SREGS, &saved.special, err));
    TRY(read_xsave(vcpu, xsave, size, err));
    TRY(KVM_CALL(vcpu, KVM_GET_XCRS, &saved.extended_control, err));
    TRY(KVM_CALL(vcpu, KVM_GET_DEBUGREGS, &saved.debug, err));
    TRY(KVM_CALL(vcpu, KVM_GET_LAPIC, &saved.lapic, err));
    TRY(msr_count = msrs_read_all(vm, vcpu, baseline, msrs, err));
    TRY(tsc_khz = KVM_CALL(vcpu, KVM_GET_TSC_KHZ, 0, err));
    TRY(KVM_CALL(vcpu, KVM_GET_VCPU_EVENTS, &saved.events, err));
    saved.tsc_khz = (uint32_t)tsc_khz;

    state_put(writer, "CPID", cpuid->leaves, cpuid->count * sizeof *cpuid->leaves);
    state_put(writer, "FITS", &(uint64_t){fit_proof_make(vm, cpuid)}, sizeof(uint64_t));
    state_put(writer, "REGS", &saved, sizeof saved);
    state_put(writer, "XSAV", xsave, size);
    state_put(writer, "MSRS", msrs, (size_t)msr_count * sizeof *msrs);
    return 0;
}

/* A proof can be forged, so it must not let a state bring back a feature that the VMM hides. */
static int refuse_hidden_features(const struct cpuid *cpuid, struct error *err)
{
    struct cpuid allowed;

    allowed.count = cpuid->count;
    memcpy(allowed.leaves, cpuid->leaves, cpuid->count * sizeof *cpuid->leaves);
    cpuid_choose_features(&allowed, false);
    return cpuid_check_fit(cpuid, &allowed, err);
}

static int check_fit(const struct vm *vm, const struct cpuid *cpuid, struct cpuid *host,
                     struct state_reader *reader, struct error *err)
{
    uint64_t proof = FIT_PROOF_NONE;

    TRY(state_get_optional(reader, "FITS", &proof, sizeof proof, err));
    if (proof != FIT_PROOF_NONE && proof == fit_proof_make(vm, cpuid))
        return refuse_hidden_features(cpuid, err);
    if (host->count == 0) {
        TRY(cpuid_read_host(host, vm, err));
        log_debug("host cpu read");
    }
    return cpuid_check_fit(cpuid, host, err);
}

static int restore_cpuid(const struct vm *vm, int vcpu, struct cpuid *host, struct cpuid *cpuid,
                         struct state_reader *reader, struct error *err)
{
    const void *leaves;
    size_t count;

    TRY(state_get_array(reader, "CPID", sizeof *cpuid->leaves, CPUID_LEAVES_MAX, &leaves, &count,
                        err));
    cpuid->count = (uint32_t)count;
    memcpy(cpuid->leaves, leaves, count * sizeof *cpuid->leaves);
    TRY(check_fit(vm, cpuid, host, reader, err));
    return KVM_CALL(vcpu, KVM_SET_CPUID2, cpuid, err);
}

static int restore_tsc_rate(const struct vm *vm, int vcpu, uint32_t saved_khz, struct error *err)
{
    int khz = KVM_CALL(vcpu, KVM_GET_TSC_KHZ, 0, err);

    TRY(khz);
    if ((uint32_t)khz == saved_khz)
        return 0;
    if (vm_capability(vm, KVM_CAP_TSC_CONTROL))
        return KVM_CALL(vcpu, KVM_SET_TSC_KHZ, saved_khz, err);
    if (llabs((int64_t)saved_khz - khz) * 1000000 <= (int64_t)khz * TSC_TOLERANCE_PPM)
        return 0;
    return error_set(err, EBADMSG,
                     "its TSC ran at %u kHz, and this host's runs at %d and cannot be scaled",
                     saved_khz, khz);
}

/* KVM reads as many bytes as this host's XSAVE area has, whatever the saved size was. Older hosts
 * also mark parts as in use that the guest never saw. Those marks are cleared, because a host that
 * lacks such a part would refuse the area. */
static int restore_xsave(const struct vm *vm, int vcpu, const struct cpuid *cpuid,
                         struct state_reader *reader, struct error *err)
{
    struct kvm_cpuid_entry2 shown = cpuid_find(cpuid, LEAF_XSAVE, 0);
    const void *saved;
    size_t saved_size;

    TRY(state_get_array(reader, "XSAV", 1, XSAVE_SIZE_MAX, &saved, &saved_size, err));

    size_t size = xsave_size(vm);
    AUTO_FREE uint64_t *xsave = calloc(1, size);
    if (!xsave)
        return error_errno(err, "cannot restore a vCPU");
    memcpy(xsave, saved, MIN(size, saved_size));
    xsave[XSAVE_PARTS_IN_USE] &= (uint64_t)shown.edx << 32 | shown.eax | XSAVE_X87_AND_SSE;
    return KVM_CALL(vcpu, KVM_SET_XSAVE, xsave, err);
}

/* The order matters. The LAPIC needs its base address from the special registers, and the TSC
 * deadline MSR needs the LAPIC. Writing registers clears pending events, so the events go last. */
static int restore(const struct vm *vm, int vcpu, const struct cpuid *cpuid,
                   struct state_reader *reader, struct error *err)
{
    struct registers saved;
    const void *msrs;
    size_t msr_count;

    TRY(state_get(reader, "REGS", &saved, sizeof saved, err));
    TRY(restore_tsc_rate(vm, vcpu, saved.tsc_khz, err));
    TRY(KVM_CALL(vcpu, KVM_SET_MP_STATE, &saved.run_state, err));
    TRY(KVM_CALL(vcpu, KVM_SET_REGS, &saved.general, err));
    TRY(KVM_CALL(vcpu, KVM_SET_SREGS, &saved.special, err));
    TRY(restore_xsave(vm, vcpu, cpuid, reader, err));
    /* A host with XSAVE saves XCR0 for any guest, but a host without XSAVE refuses to set it. */
    if (saved.extended_control.nr_xcrs > 0 && cpuid_find(cpuid, LEAF_FEATURES, 0).ecx & bit_XSAVE)
        TRY(KVM_CALL(vcpu, KVM_SET_XCRS, &saved.extended_control, err));
    TRY(KVM_CALL(vcpu, KVM_SET_DEBUGREGS, &saved.debug, err));
    TRY(KVM_CALL(vcpu, KVM_SET_LAPIC, &saved.lapic, err));
    TRY(state_get_array(reader, "MSRS", sizeof(struct kvm_msr_entry), MSRS_MAX, &msrs, &msr_count,
                        err));
    if (msrs_claim_too_much(vcpu, msrs, msr_count))
        log_warning("the guest may not guard itself against every flaw of this host's CPU");
    TRY(msrs_write(vcpu, msrs, msr_count, err));
    return KVM_CALL(vcpu, KVM_SET_VCPU_EVENTS, &saved.events, err);
}

int cpu_state_restore(const struct vm *vm, int vcpu, struct cpuid *host, struct cpuid *cpuid,
                      struct state_reader *reader, struct error *err)
{
    if (restore_cpuid(vm, vcpu, host, cpuid, reader, err) == 0 &&
        restore(vm, vcpu, cpuid, reader, err) == 0)
        return 0;
    if (err->code == EINVAL) /* KVM rejected the saved state */
        err->code = EBADMSG;
    return -1;
}
