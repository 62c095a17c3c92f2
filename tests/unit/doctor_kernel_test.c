#include <sys/utsname.h>

#include "cli/doctor.h"
#include "tests/unit/test.h"

static const char *release;

int uname(struct utsname *name)
{
    snprintf(name->release, sizeof name->release, "%s", release);
    return 0;
}

/* NULL stands for a check that passes. */
static const struct {
    const char *release, *failure, *warning;
} kernels[] = {
    {"4.19.0-27-amd64", "Linux 4.19 is too old", "Linux 4.19 is older than"},
    {"5.14.21", "Linux 5.14 is too old", "Linux 5.14 is older than"},
    {"5.15.0-91-generic", NULL, "Linux 5.15 is older than any that Dayfly is tested on"},
    {"6.0.19", NULL, "Linux 6.0 is older than"},
    {"6.1.0-37-amd64"},
    {"6.12.48+deb13-amd64"},
    {"7.0-rc1"},
};

static void assert_verdict(int result, const char *message)
{
    if (!message) {
        assert_ok(result);
        return;
    }
    assert_fails(result, ENOTSUP, message);
    assert_contains(err.hint, "install Linux 6.1 or later");
}

TEST_EACH(doctor_refuses_a_kernel_before_5_15_and_warns_of_one_before_6_1, kernels)
{
    release = kernels[row].release;
    assert_verdict(check_kernel(&err), kernels[row].failure);
    assert_verdict(check_kernel_age(&err), kernels[row].warning);
}
