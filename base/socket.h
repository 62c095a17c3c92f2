/* Unix sockets, and descriptors sent over them. Nothing here raises SIGPIPE. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

#define SOCKET_FDS_MAX 80

struct fd_list {
    int fds[SOCKET_FDS_MAX];
    size_t count;
};

void fd_list_close(struct fd_list *list);

/* Appends what `more` holds, for which there must be room. Only one of them owns it. */
void fd_list_extend(struct fd_list *list, const struct fd_list *more);

/* Moves the last `count` into a list of their own. */
struct fd_list fd_list_split(struct fd_list *list, size_t count);

/* For a child that goes on without exec: closes every descriptor that the list lacks. */
void fd_list_close_others(const struct fd_list *list);

/* Each returns a descriptor. `path` is relative to `dir`, however long that folder's path is. */
int socket_listen(int dir, const char *path, int type, struct error *err);
int socket_connect(int dir, const char *path, int type, struct error *err);

/* Makes a connected pair. Returns one end, and stores the other in `*other`. */
int socket_pair(int type, int *other, struct error *err);

/* One sendmsg or recvmsg, with errno on failure. `fds` may be NULL. */
ssize_t socket_send(int fd, const void *data, size_t size, const struct fd_list *fds);
/* Appends to `fds`. A cut message, or more descriptors than fit, is EMSGSIZE. */
ssize_t socket_receive(int fd, void *buffer, size_t size, struct fd_list *fds);
