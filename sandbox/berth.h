/* A berth is a place for one sandbox that a scheduler has granted: a process in an allocation,
 * which starts that sandbox's keeper for whoever makes it. So the sandbox counts against the
 * allocation, and yet its layers, its policy and its errors never pass through the scheduler. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/registry.h"

/* Of each side for the other. */
#define BERTH_PATIENCE_MS 90000

/* A whole id is a credential, so a berth is named for only a part of its sandbox's. */
struct berth_name {
    char text[32];
};

struct berth_name berth_name(const char *id);

/* For the process in the allocation. Returns once the sandbox has been made, with its handle; NULL
 * on failure, and also if `signals` becomes readable before anyone has come. */
dayfly_sandbox *berth_serve(const char *name, int signals, struct error *err);

/* The rest is for the maker, which has one thread. */

struct berth {
    struct sandbox_id id;
    int socket;
    bool taken;
};

/* Waits for the berth of that id to start; EAGAIN at the deadline. The sandboxes that this process
 * then starts, but for bakes, each take one of its berths and that one's id. */
int berths_add(const char *id, int64_t deadline, struct error *err);
size_t berths_count(void);
/* Returns once each berth that was taken watches its sandbox. The others end. */
void berths_close(void);

/* NULL if none is free. */
struct berth *berths_take(void);
void berths_give_back(const char *id);
int berth_start_keeper(const struct berth *berth, int keepers_end, struct error *err);
