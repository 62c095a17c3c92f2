/* Messages between Dayfly's processes: one JSON object in each packet of a SOCK_SEQPACKET socket.
 *
 * A process can outlive the release that started it, so readers skip the keys that they do not
 * know. A request has an "op", and gets one answer, which may be an error. */
#pragma once

#include "base/json.h"
#include "base/socket.h"

#define MESSAGE_SIZE_MAX (32 * KIB)

/* Sends `message` and releases it. If `message` is NULL, as after a failed allocation, this fails.
 * `fds` may be NULL. */
int message_send(int fd, json_t *message, const struct fd_list *fds, struct error *err);

void message_send_error(int fd, const struct error *failure);

/* Waits until the deadline for a message. Returns NULL on failure, and also if the peer has sent an
 * error. If the peer has closed the connection, the code is ENOTCONN. */
json_t *message_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err);

/* Does what message_receive does, but does not wait, and leaves the message in the socket. */
json_t *message_peek(int fd, struct error *err);
