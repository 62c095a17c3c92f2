/* Unix sockets, and descriptors sent over them. Nothing here raises SIGPIPE. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/error.h"

#define SOCKET_FDS_MAX 80

struct fd_list {
    int fds[SOCKET_FDS_MAX];
    size_t count;
};

void fd_list_close(struct fd_list *list);

/* Appends the descriptors of `more` to `list`, which must have room. They are not duplicated, so
 * close only one of the two lists. */
void fd_list_extend(struct fd_list *list, const struct fd_list *more);

/* Moves the last `count` descriptors into a new list. */
struct fd_list fd_list_split(struct fd_list *list, size_t count);

/* Closes every descriptor that is not in the list. It is for a forked child that does not exec. */
void fd_list_close_others(const struct fd_list *list);

/* Each returns a descriptor. `path` is relative to `dir`, whose own path may be longer than a
 * socket address can hold. */
int socket_listen(int dir, const char *path, int type, struct error *err);
int socket_connect(int dir, const char *path, int type, struct error *err);

/* Makes a connected pair. Returns one end, and stores the other in `*other`. */
int socket_pair(int type, int *other, struct error *err);

bool socket_is_seqpacket(int fd);

/* Makes one call of sendmsg, and sets errno on failure. `fds` may be NULL. */
ssize_t socket_send(int fd, const void *data, size_t size, const struct fd_list *fds);
/* Makes one call of recvmsg, and appends any descriptors to `fds`, which may be NULL. Sets errno on
 * failure: EMSGSIZE means that the message was truncated, or had more descriptors than fit. */
ssize_t socket_receive(int fd, void *buffer, size_t size, struct fd_list *fds);
