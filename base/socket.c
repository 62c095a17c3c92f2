#include "base/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/un.h>

#include "base/text.h"

union fd_control {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int) * SOCKET_FDS_MAX)];
};

void fd_list_close(struct fd_list *list)
{
    while (list->count > 0)
        fd_close(&list->fds[--list->count]);
}

void fd_list_extend(struct fd_list *list, const struct fd_list *more)
{
    memcpy(list->fds + list->count, more->fds, more->count * sizeof *more->fds);
    list->count += more->count;
}

struct fd_list fd_list_split(struct fd_list *list, size_t count)
{
    struct fd_list tail = {.count = count};

    list->count -= count;
    memcpy(tail.fds, list->fds + list->count, count * sizeof *tail.fds);
    return tail;
}

void fd_list_close_others(const struct fd_list *list)
{
    for (int first = 0, kept = 0; kept < INT_MAX; first = kept + (kept < INT_MAX)) {
        kept = INT_MAX;
        for (size_t i = 0; i < list->count; i++)
            kept = list->fds[i] >= first ? MIN(kept, list->fds[i]) : kept;
        if (kept > first)
            close_range((unsigned)first, (unsigned)kept - 1, 0);
    }
}

static int socket_open(int dir, const char *path, int type, struct sockaddr_un *address)
{
    char *name = address->sun_path;
    size_t size = sizeof address->sun_path;

    address->sun_family = AF_UNIX;
    if (dir == AT_FDCWD ? !text_copy(name, size, path)
                        : !text_format(name, size, "/proc/thread-self/fd/%d/%s", dir, path)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
}

int socket_listen(int dir, const char *path, int type, struct error *err)
{
    struct sockaddr_un address = {0};
    AUTO_CLOSE int fd = socket_open(dir, path, type, &address);

    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        error_record_errno(err, "cannot listen on %s", path);
        if (err->code == EADDRINUSE)
            error_record_hint(err, "if no program uses that socket any more, remove it");
        return -1;
    }
    return fd_take(&fd);
}

int socket_connect(int dir, const char *path, int type, struct error *err)
{
    struct sockaddr_un address = {0};
    AUTO_CLOSE int fd = socket_open(dir, path, type, &address);

    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        return error_errno(err, "cannot connect to %s", path);
    return fd_take(&fd);
}

ssize_t socket_send(int fd, const void *data, size_t size, const struct fd_list *fds)
{
    struct iovec part = {.iov_base = (void *)data, .iov_len = size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union fd_control control = {0};

    if (fds && fds->count > 0) {
        size_t bytes = fds->count * sizeof(int);

        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(bytes);
        memcpy(CMSG_DATA(&control.header), fds->fds, bytes);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
}

ssize_t socket_receive(int fd, void *buffer, size_t size, struct fd_list *fds)
{
    struct iovec part = {.iov_base = buffer, .iov_len = size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    union fd_control control;

    if (fds) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN((SOCKET_FDS_MAX - fds->count) * sizeof(int));
    }

    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC));
    if (count < 0)
        return -1;

    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (fds && header && header->cmsg_type == SCM_RIGHTS) {
        size_t bytes = header->cmsg_len - CMSG_LEN(0);

        memcpy(fds->fds + fds->count, CMSG_DATA(header), bytes);
        fds->count += bytes / sizeof(int);
    }
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        errno = EMSGSIZE;
        return -1;
    }
    return count;
}

int socket_pair(int type, int *other, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a pair of sockets");
    *other = ends[1];
    return ends[0];
}

bool socket_is_seqpacket(int fd)
{
    int type;

    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_SEQPACKET;
}
