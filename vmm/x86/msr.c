#include "vmm/x86/msr.h"

#include <asm/kvm_para.h>
#include <errno.h>
#include <string.h>

#define LISTED_MAX 1024
/* In ARCH_CAPABILITIES, RSBA and RRSBA report a flaw. The other bits report the absence of one. */
#define FLAW_PRESENT_BITS (UINT64_C(1) << 2 | UINT64_C(1) << 19)

struct range {
    uint32_t first, last;
};

/* This has the same layout as struct kvm_msrs. */
struct batch {
    uint32_t count, padding;
    struct kvm_msr_entry entries[MSRS_MAX];
};

/* KVM's list leaves out the MTRRs. */
static const struct range unlisted[] = {
    {0x200, 0x20f},
    {0x250, 0x250},
    {0x258, 0x259},
    {0x268, 0x26f},
    {MSR_MTRR_DEFAULT_TYPE, MSR_MTRR_DEFAULT_TYPE},
};

static const struct range skipped[] = {
    /* The old numbers of the kvm-clock MSRs, and one that is a request rather than state. */
    {MSR_KVM_WALL_CLOCK, MSR_KVM_SYSTEM_TIME},
    {MSR_KVM_WALL_CLOCK_NEW, MSR_KVM_WALL_CLOCK_NEW},
    /* These belong to features that are hidden from the guest. */
    {0xc1, 0xc8}, /* performance counters */
    {0x186, 0x18d},
    {0x309, 0x396},
    {0xc0010000, 0xc0010007},
    {0xc0010200, 0xc001020b},
    {0xc0000300, 0xc0000303},
    {0x480, 0x492}, /* nested guests */
    {0xc0000104, 0xc0000104},
    {0xc0010114, 0xc0010117},
    {0x40000000, 0x400001ff}, /* Hyper-V */
    {MSR_KVM_ASYNC_PF_EN, MSR_KVM_ASYNC_PF_EN},
    {MSR_KVM_ASYNC_PF_INT, MSR_KVM_ASYNC_PF_ACK},
    /* These two are saved separately, because they must come first and last. */
    {MSR_TSC, MSR_TSC},
    {MSR_TSC_DEADLINE, MSR_TSC_DEADLINE},
};

/* The MSRs in KVM's list that a baseline CPU has. Some of the others, such as ARCH_CAPABILITIES and
 * SMBASE, start with a value from the host, which another host may refuse. */
static const struct range in_baseline[] = {
    {0x3a, 0x3a},   /* feature control */
    {0x8b, 0x8b},   /* the microcode's revision */
    {0xce, 0xce},   /* whether CPUID faulting is supported */
    {0x140, 0x140}, /* whether CPUID faulting is on */
    {0x174, 0x176}, /* SYSENTER */
    {0x17a, 0x17b}, /* machine checks */
    {MSR_MISC_ENABLE, MSR_MISC_ENABLE},
    {0x1d9, 0x1d9}, /* debug control */
    {0x277, 0x277}, /* PAT */
    {MSR_KVM_SYSTEM_TIME_NEW, MSR_KVM_POLL_CONTROL},
    {0xc0000081, 0xc0000084}, /* SYSCALL */
    {0xc0000102, 0xc0000103}, /* SWAPGS and RDTSCP */
    {0xc0010015, 0xc0010015}, /* AMD's hardware configuration */
};

/* These MSRs may be lost in a restore. They hold the addresses of the last branch and interrupt,
 * which only debuggers use. Newer kernels list them, and older ones refuse to write them. */
static const struct range expendable[] = {{0x1db, 0x1de}};

static bool is_among(uint32_t index, const struct range *ranges, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (index >= ranges[i].first && index <= ranges[i].last)
            return true;
    }
    return false;
}

static bool is_saved(uint32_t index, bool baseline)
{
    return !is_among(index, skipped, ARRAY_LEN(skipped)) &&
           (!baseline || is_among(index, in_baseline, ARRAY_LEN(in_baseline)));
}

static bool read_one(int vcpu, struct kvm_msr_entry *entry)
{
    struct batch batch;

    batch.count = 1;
    batch.entries[0] = (struct kvm_msr_entry){.index = entry->index};
    if (ioctl(vcpu, KVM_GET_MSRS, &batch) != 1)
        return false;
    *entry = batch.entries[0];
    return true;
}

int msr_read_tsc(int vcpu, uint64_t *tsc, struct error *err)
{
    struct kvm_msr_entry entry = {.index = MSR_TSC};

    if (!read_one(vcpu, &entry))
        return error_set(err, EIO, "cannot read the vCPU's TSC");
    *tsc = entry.data;
    return 0;
}

/* Adds an MSR to the batch. KVM's list is for the whole host, so an MSR that this vCPU cannot read
 * is not part of its state, and is skipped. */
static int add(struct batch *found, int vcpu, uint32_t index, struct error *err)
{
    struct kvm_msr_entry entry = {.index = index};

    if (!read_one(vcpu, &entry))
        return 0;
    if (found->count == MSRS_MAX)
        return error_set(err, E2BIG, "the vCPU has more than %d MSRs", MSRS_MAX);
    found->entries[found->count++] = entry;
    return 0;
}

/* The TSC deadline is relative to the TSC, so it goes last. A zero can mean that the timer has
 * fired but its interrupt has not reached the LAPIC, so it is saved as a deadline that fires
 * again. */
static int add_deadline(struct batch *found, int vcpu, struct error *err)
{
    TRY(add(found, vcpu, MSR_TSC_DEADLINE, err));

    struct kvm_msr_entry *last = &found->entries[found->count - 1];
    if (last->index == MSR_TSC_DEADLINE && last->data == 0)
        last->data = found->entries[0].data;
    return 0;
}

int msrs_read_all(const struct vm *vm, int vcpu, bool baseline,
                  struct kvm_msr_entry entries[MSRS_MAX], struct error *err)
{
    struct {
        uint32_t count;
        uint32_t indices[LISTED_MAX];
    } list = {.count = LISTED_MAX};
    struct batch found = {.count = 1};
    uint64_t tsc;

    TRY(KVM_CALL(vm->kvm, KVM_GET_MSR_INDEX_LIST, &list, err));
    TRY(msr_read_tsc(vcpu, &tsc, err));
    found.entries[0] = (struct kvm_msr_entry){.index = MSR_TSC, .data = tsc};
    for (uint32_t i = 0; i < list.count; i++) {
        if (is_saved(list.indices[i], baseline))
            TRY(add(&found, vcpu, list.indices[i], err));
    }
    for (size_t i = 0; i < ARRAY_LEN(unlisted); i++) {
        for (uint32_t index = unlisted[i].first; index <= unlisted[i].last; index++)
            TRY(add(&found, vcpu, index, err));
    }
    if (!baseline)
        TRY(add(&found, vcpu, MSR_TSX_CONTROL, err)); /* KVM lists it only from Linux 6.4 on */
    TRY(add_deadline(&found, vcpu, err));
    memcpy(entries, found.entries, found.count * sizeof *entries);
    return (int)found.count;
}

/* KVM stops at the first MSR that it refuses. That is harmless if the MSR already has the value, if
 * this host lacks it and it held zero, or if it is in `expendable`. */
int msrs_write(int vcpu, const struct kvm_msr_entry *entries, size_t count, struct error *err)
{
    for (size_t done = 0; done < count; done++) {
        struct batch batch;

        batch.count = (uint32_t)(count - done);
        memcpy(batch.entries, entries + done, batch.count * sizeof *entries);

        int written = KVM_CALL(vcpu, KVM_SET_MSRS, &batch, err);
        TRY(written);
        done += (size_t)written;
        if (done == count)
            break;

        struct kvm_msr_entry present = {.index = entries[done].index};
        read_one(vcpu, &present);
        if (present.data != entries[done].data &&
            !is_among(present.index, expendable, ARRAY_LEN(expendable)))
            return error_set(err, EBADMSG, "this host refuses the value %#llx for MSR %#x",
                             entries[done].data, entries[done].index);
    }
    return 0;
}

/* Sets the TSC. An armed deadline timer was computed from the old TSC, so it is written again. */
int msr_move_tsc(int vcpu, uint64_t tsc, struct error *err)
{
    struct kvm_msr_entry entries[] = {{MSR_TSC, .data = tsc}, {.index = MSR_TSC_DEADLINE}};
    bool is_armed = read_one(vcpu, &entries[1]) && entries[1].data != 0;

    return msrs_write(vcpu, entries, is_armed ? 2 : 1, err);
}

bool msrs_claim_too_much(int vcpu, const struct kvm_msr_entry *entries, size_t count)
{
    struct kvm_msr_entry host = {.index = MSR_ARCH_CAPABILITIES};

    for (size_t i = 0; i < count; i++) {
        if (entries[i].index == host.index && read_one(vcpu, &host))
            return (entries[i].data ^ FLAW_PRESENT_BITS) & ~(host.data ^ FLAW_PRESENT_BITS);
    }
    return false;
}
