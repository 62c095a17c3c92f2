/* The checks of "dayfly doctor". */
#pragma once

#include "base/error.h"
#include "sandbox/dayfly.h"

enum weight {
    CHECK_ADVISES,
    CHECK_REQUIRED,
    CHECK_PREPARES, /* required, and the later checks are skipped if it fails */
};

typedef int guest_check(dayfly_sandbox *guest, struct error *err);

struct check {
    const char *name;
    int (*run)(struct error *err); /* `err` is last_error() */
    enum weight weight;
    guest_check *examine; /* if `run` is NULL, this runs on each guest of the self-test */
    const char *finding;  /* text that the check fills in if it passes; may be NULL */
};

/* These checks are in doctor_kernel.c. check_kernel fails on a kernel that Dayfly does not support.
 * check_kernel_age fails on one that is older than those that Dayfly is tested on.
 * check_create_latency fails on one that makes each create wait for a cgroup lock. */
int check_kernel(struct error *err);
int check_kernel_age(struct error *err);
int check_create_latency(struct error *err);

/* This is in doctor_vcpu.c. It fails on a kernel that makes each create wait for its first vCPU. */
int check_vcpu_latency(struct error *err);

/* The self-test is in selftest.c. Its table ends with a check that has no name. */
extern const struct check selftest_checks[];
/* Resumes each of the self-test's guests in turn, calls `examine` on it, and pauses it again. */
int selftest_in_each_guest(guest_check *examine, struct error *err);
void selftest_clean_up(void);
