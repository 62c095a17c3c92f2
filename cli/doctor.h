/* The checks of "dayfly doctor". */
#pragma once

#include "base/error.h"
#include "sandbox/dayfly.h"

enum weight {
    CHECK_ADVISES,
    CHECK_REQUIRED,
    CHECK_PREPARES, /* required, also by the checks that follow */
};

typedef int guest_check(dayfly_sandbox *guest, struct error *err);

struct check {
    const char *name;
    int (*run)(struct error *err); /* `err` is last_error() */
    enum weight weight;
    guest_check *examine; /* if `run` is NULL, this runs on each guest of the self-test */
    const char *finding;  /* that it has written if it has passed; may be NULL */
};

/* In doctor_kernel.c. The first fails for a kernel that Dayfly does not support, and the second for
 * one that is older than those it is tested on. */
int check_kernel(struct error *err);
int check_kernel_age(struct error *err);
int check_create_latency(struct error *err);

/* In selftest.c. They end with one that has no name. */
extern const struct check selftest_checks[];
int selftest_in_each_guest(guest_check *examine, struct error *err);
void selftest_clean_up(void);
