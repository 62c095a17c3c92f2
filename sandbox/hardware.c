#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdbool.h>
#include <sys/ioctl.h>

#include "sandbox/api.h"

#define INTEL_VMX (1U << 5)
#define AMD_SVM (1U << 2)

static const char enable_hint[] =
    "turn on VT-x or AMD-V in the firmware, or nested virtualization if this host is a VM";

static bool cpu_can_virtualize(void)
{
    unsigned intel, amd, unused;

    __cpuid(1, unused, unused, intel, unused);
    __cpuid(0x80000001, unused, unused, amd, unused);
    return intel & INTEL_VMX || amd & AMD_SVM;
}

int dayfly_check_kvm(void)
{
    struct error *err = last_error();
    AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);

    if (kvm < 0) {
        error_record_errno(err, "cannot open /dev/kvm");
        if (err->code == EACCES)
            return error_hint(err, "run it with sudo");
        return error_hint(err, "%s",
                          cpu_can_virtualize() ? "run \"modprobe kvm_intel\" or \"modprobe "
                                                 "kvm_amd\"; in a container, pass /dev/kvm in"
                                               : enable_hint);
    }
    if (ioctl(kvm, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        return error_set(err, ENOTSUP, "/dev/kvm does not speak KVM's interface");

    /* Software back ends, such as PVM, run only kernels that were built for them. */
    if (!cpu_can_virtualize() || access("/sys/module/kvm_pvm", F_OK) == 0) {
        error_record(
            err, ENOTSUP,
            "/dev/kvm cannot run stock Linux: it has no hardware virtualization behind it");
        return error_hint(err, "%s", enable_hint);
    }
    return 0;
}
