/* What the library and a keeper say to each other: one JSON object in each packet.
 *
 * A keeper outlives the release that started it, so readers skip the keys that they do not know.
 * A request has an "op", and gets one answer. When the sandbox ends, every connection gets a
 * last message that says why, and is closed once nothing is left. */
#pragma once

#include "base/json.h"
#include "base/socket.h"

#define MESSAGE_SIZE_MAX (32 * KIB)

/* The keeper finds its first connection here, with a "start" request waiting in it. */
#define KEEPER_FD 3

/* The descriptors that come with "start", ahead of those of its snapshot. */
enum start_fd {
    START_RUN_DIRECTORY,
    START_DISKS,
    START_VMM,
    START_GATEWAY,
    START_TOP_LAYER,
    START_FD_COUNT,
};

/* Takes `message` over, which may be NULL for want of memory. `fds` may be NULL. */
int message_send(int fd, json_t *message, const struct fd_list *fds, struct error *err);
void message_send_error(int fd, const struct error *failure);
/* `orderly` is false if the sandbox ended through a fault. `kept` is true if it can be woken. */
void message_send_ending(int fd, const char *cause, bool orderly, bool kept);

/* NULL on failure, which an error or an ending also is. An ending is ESRCH, and so is a closed
 * connection. */
json_t *message_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err);

/* Reads the ending and leaves it for other threads. Returns 1 if it was orderly and 0 if not,
 * with the cause in `err`; or -1, with `err` untouched, if none came by the deadline. */
int message_peek_ending(int fd, int64_t deadline, struct error *err);
