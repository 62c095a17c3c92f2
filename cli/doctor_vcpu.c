/* Times the creation of a first vCPU. On Intel, and on AMD with AVIC, KVM adds a hidden memory slot
 * at that point. Some kernels from 6.18 on make that slot wait for a grace period which the irqchip
 * has begun. No order of calls avoids it, because the irqchip must come before the vCPUs. */
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "cli/doctor.h"

/* A grace period takes at least this long. */
#define NOTICEABLE_NS NS_PER_MS
#define TRIES 3

/* Returns how long the call slept, or 0 if it could not be made. */
static int64_t time_first_vcpu(int kvm)
{
    AUTO_CLOSE int vm = ioctl(kvm, KVM_CREATE_VM, 0);

    if (vm < 0 || ioctl(vm, KVM_CREATE_IRQCHIP, 0) < 0)
        return 0;

    int64_t before = clock_now() - clock_ns(CLOCK_THREAD_CPUTIME_ID);
    AUTO_CLOSE int vcpu = ioctl(vm, KVM_CREATE_VCPU, 0);
    return vcpu < 0 ? 0 : clock_now() - clock_ns(CLOCK_THREAD_CPUTIME_ID) - before;
}

/* A busy host can delay any one try, so only the shortest counts. */
int check_vcpu_latency(struct error *err)
{
    AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    int64_t shortest = NEVER;

    for (int i = 0; i < TRIES && shortest >= NOTICEABLE_NS; i++) {
        int64_t waited = time_first_vcpu(kvm);

        shortest = MIN(shortest, waited);
    }
    if (shortest < NOTICEABLE_NS)
        return 0;
    error_record(err, ENOTSUP, "on this kernel each create waits %d ms or more for its first vCPU",
                 (int)(shortest / NS_PER_MS));
    return error_hint(err, "load kvm_intel with flexpriority=0, or kvm_amd with avic=0, or install "
                           "Linux 6.12");
}
