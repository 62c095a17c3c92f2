/* What the library and a keeper say to each other, in the messages of base/message.h.
 *
 * When the sandbox ends, the keeper sends every connection a last message that says why. It closes
 * them once nothing of the sandbox is left. */
#pragma once

#include "base/message.h"
#include "snapshot/cpu_level.h"
#include "store/registry.h"
#include "store/snapshot.h"

/* The keeper inherits its first connection as this descriptor, with the start request already
 * waiting in it. */
#define KEEPER_FD 3

/* The first request, apart from its snapshot and its descriptors. It alone has no "op". */
struct start_request {
    struct sandbox_id id;
    uint64_t ttl_ms;       /* 0 for none */
    uint64_t created;      /* the creation time of a sandbox that is being woken, or 0 */
    uint64_t disk_reserve; /* in bytes */
    unsigned cpu_level;    /* used only for a boot, since a saved state has its own level */
    bool boot;             /* a template's guest boots, and will be saved as a bake */
    bool cold;             /* a sandbox boots from its disk */
    bool for_bake;         /* the sandbox only serves to make a bake, and leaves no record */
    bool from_bake;        /* the snapshot is its template's current bake */
    bool in_callers_cgroup;
};

static inline bool start_is_wake(const struct start_request *start)
{
    return start->created != 0;
}

#define IN_START(member) offsetof(struct start_request, member)

static const struct field start_request_fields[] = {
    {"id", FIELD_TEXT, IN_START(id.text), true, SANDBOX_ID_LENGTH, SANDBOX_ID_LENGTH},
    {"ttl_ms", FIELD_NUMBER, IN_START(ttl_ms), true, 0, INT64_MAX},
    {"created", FIELD_NUMBER, IN_START(created), true, 0, INT64_MAX},
    {"disk_reserve", FIELD_NUMBER, IN_START(disk_reserve), .max = INT64_MAX},
    {"cpu", FIELD_CHOICE, IN_START(cpu_level), .choices = cpu_level_names},
    {"boot", FIELD_BOOL, IN_START(boot), true},
    {"cold", FIELD_BOOL, IN_START(cold), true},
    {"for_bake", FIELD_BOOL, IN_START(for_bake), true},
    {"from_bake", FIELD_BOOL, IN_START(from_bake)},
    {"in_callers_cgroup", FIELD_BOOL, IN_START(in_callers_cgroup), true},
    {0},
};

/* The descriptors that come with the start request, before those of its snapshot. */
enum start_fd {
    START_RUN_DIRECTORY,
    START_DISKS,
    START_VMM,
    START_GATEWAY,
    START_TOP_LAYER,
    START_FD_COUNT,
};

/* Adds the snapshot to `message`, and appends its descriptors to `fds`. Returns the one among them
 * that holds the policy, which the caller closes once the message has been sent. */
int snapshot_pack(const struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                  struct error *err);

/* Adds the snapshot to `message`, sends the message and releases it. The snapshot's descriptors are
 * sent after those in `fds`. */
int snapshot_send(const struct snapshot *snapshot, int socket, json_t *message, struct fd_list fds,
                  struct error *err);

/* Reads the snapshot in a message, and takes its descriptors off the end of `fds`. */
int snapshot_receive(struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                     struct error *err);

/* Tells a client why the sandbox has ended. `orderly` is false if it ended through a fault. `kept`
 * is true if it can be woken. */
void keeper_send_ending(int fd, const char *cause, bool orderly, bool kept);

/* Waits for a keeper's answer. Returns NULL on failure, with ESRCH if the sandbox has ended. */
json_t *keeper_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err);

/* Reads the keeper's last message, and leaves it in the socket for other threads. Returns 1 if the
 * end was orderly and 0 if not, with the cause in `err`. Returns -1, with `err` untouched, if no
 * message has come by the deadline. */
int keeper_peek_ending(int fd, int64_t deadline, struct error *err);
