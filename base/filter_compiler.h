/* Seccomp filters are compiled during the build. A list of calls is linked with filter_compiler.c
 * into a program, which writes each filter as a `const struct sock_fprog` in C. */
#pragma once

#include <seccomp.h>
#include <stdbool.h>

#include "base/macros.h"

/* A call is allowed if (argument & mask) == value. Entries for one call are alternatives. */
struct call {
    int number;
    unsigned argument;
    uint32_t mask, value;
    bool absent; /* the call fails with ENOSYS, as on a kernel that lacks it */
};

/* clang-format off */
#define ANY(name) {SCMP_SYS(name)}
#define WITH(name, argument, value) {SCMP_SYS(name), argument, UINT32_MAX, (uint32_t)(value)}
#define WITHOUT(name, argument, bits) {SCMP_SYS(name), argument, bits, 0}
#define ABSENT(name) {SCMP_SYS(name), .absent = true}
/* clang-format on */

struct call_list {
    const char *filter;
    const struct call *calls;
    size_t count;
};

/* The filters to compile. The array ends with an entry whose `filter` is NULL. */
extern const struct call_list filter_lists[];
