/* Decides from the kernel's statistics whether the host has too little memory for its sandboxes. */
#pragma once

#include "jailer/accounting.h"

#define SHORTAGE_CAP_MIN (256 * MIB)

enum shortage {
    SHORTAGE_NONE,
    SHORTAGE_AT_CAP,    /* the sandboxes together have nearly reached their cap */
    SHORTAGE_ON_HOST,   /* the host has nearly no memory available, whoever uses it */
    SHORTAGE_THRASHING, /* the guests' file-backed memory is evicted as fast as it is read */
};

struct memory_reading {
    int64_t time;
    uint64_t host_bytes, cap_bytes;
    struct cgroup_usage sandboxes;
    struct host_usage host;
};

/* The earlier readings against which thrashing is measured. Zero it to reset the history. */
struct paging_history {
    struct memory_reading last;
    struct memory_reading calm; /* the latest reading that showed no heavy paging */
};

uint64_t shortage_default_cap(uint64_t host_bytes);

/* Returns how far below the cap a shortage begins. The margin holds the page cache that guests need
 * to run, and gives the chosen sandbox time to free its memory before the kernel's OOM killer
 * acts. */
uint64_t shortage_margin(uint64_t cap_bytes);

/* Returns how many more bytes the sandboxes can use before there is a shortage at the cap or on the
 * host. */
uint64_t shortage_headroom(const struct memory_reading *reading);

/* Returns the kind of shortage that the reading shows, and adds the reading to the history. */
enum shortage shortage_judge(struct paging_history *history, const struct memory_reading *reading);
