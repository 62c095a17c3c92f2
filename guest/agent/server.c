#include "guest/agent/server.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "base/log.h"
#include "base/text.h"
#include "guest/agent/connections.h"
#include "guest/agent/defaults.h"
#include "guest/agent/files.h"
#include "guest/agent/hook.h"
#include "guest/agent/session.h"
#include "guest/agent/tunnel.h"
#include "guest/agent/wake.h"
#include "guest/tree.h"

/* Two workers wait for connections, so that one can accept a connection without first starting a
 * replacement. */
#define WORKERS_IDLE 2
#define WORKER_STACK_SIZE MIB
#define ACCEPT_RETRY_MS 10

static int listener = -1;
static atomic_int idle_workers;

static const struct {
    enum frame_type type;
    int (*serve)(struct channel *channel, const char *path, struct error *err);
} file_requests[] = {
    {FRAME_PUT, files_put},
    {FRAME_GET, tree_send},
    {FRAME_STAT, files_stat},
    {FRAME_LIST, files_list},
    {FRAME_REMOVE, files_remove},
    {FRAME_REMOVE_TREE, files_remove_tree},
    {FRAME_STAT_DETAILED, files_stat_detailed},
    {FRAME_LIST_DETAILED, files_list_detailed},
    {FRAME_GET_SPARSE, files_get_sparse},
};

/* A relative path is prefixed with the default directory's path rather than resolved from the
 * working directory, because a command may have replaced that directory. */
static int read_path(const struct frame *request, char path[PATH_MAX], struct error *err)
{
    const char *given = frame_text(request, PATH_MAX - 1, err);
    const char *start = defaults_get()->directory[0] ? defaults_get()->directory : WORKSPACE;

    if (!given)
        return -1;
    if (!given[0] || !(given[0] == '/' ? text_copy(path, PATH_MAX, given)
                                       : text_format(path, PATH_MAX, "%s/%s", start, given)))
        return error_set(err, EINVAL, "the guest's path is empty or too long");
    return 0;
}

static int serve_write(struct channel *channel, struct frame *request, struct error *err)
{
    AUTO_FREE char *path = malloc(PATH_MAX);
    struct write header;

    if (!path)
        return error_errno(err, "cannot read the request");
    TRY(frame_take(request, &header, sizeof header, err));

    const char *user = (const char *)request->data;
    uint32_t skipped = (uint32_t)strlen(user) + 1;
    if (skipped >= request->size || request->data[request->size - 1] != '\0')
        return error_set(err, EPROTO, "a list of strings is cut short");

    struct frame rest = {request->type, request->size - skipped - 1, request->data + skipped};
    TRY(read_path(&rest, path, err));
    return files_write(channel, path, user, header.flags, err);
}

static int wake_fresh(struct frame *request, struct error *err)
{
    TRY(wake_apply(request, err));
    return hook_notify(HOOK_FRESH, err);
}

/* Failures of the reset and the hook are only logged. A guest must still wake if it has lost the
 * kernel module that resets connections, or if its user has killed the hook. */
static int wake_copy(struct frame *request, struct error *err)
{
    TRY(wake_apply(request, err));
    if (connections_reset(err) < 0)
        log_failure(err);
    if (hook_notify(HOOK_COPY, err) < 0)
        log_failure(err);
    return 0;
}

static int serve_plain(struct channel *channel, struct frame *request, struct error *err)
{
    if (request->type == FRAME_WAKE)
        return wake_fresh(request, err);
    if (request->type == FRAME_WAKE_COPY)
        return wake_copy(request, err);
    if (request->type == FRAME_SEAL)
        return hook_seal(err);
    if (request->type == FRAME_ENVIRONMENT)
        return defaults_set_template(request, err);
    if (request->type == FRAME_DEFAULTS)
        return defaults_amend(request, err);
    if (request->type == FRAME_WRITE)
        return serve_write(channel, request, err);
    if (request->type == FRAME_SYNC) {
        sync();
        return 0;
    }
    for (size_t i = 0; i < ARRAY_LEN(file_requests); i++) {
        if (request->type == file_requests[i].type) {
            AUTO_FREE char *path = malloc(PATH_MAX);

            if (!path)
                return error_errno(err, "cannot read the request");
            TRY(read_path(request, path, err));
            return file_requests[i].serve(channel, path, err);
        }
    }
    return error_set(err, ENOTSUP, "this guest's agent does not know request %u", request->type);
}

/* A command is the last request on its connection, because input for it may still be in transit. */
static int serve_requests(struct channel *channel, struct group *group, struct error *err)
{
    for (struct frame request;;) {
        TRY(channel_receive(channel, &request, err));
        if (request.type == FRAME_EXEC)
            return session_run(channel, &request, group, err);
        if (request.type == FRAME_CONNECT || request.type == FRAME_CONNECT_OUTWARD)
            return tunnel_run(channel, &request, err);
        TRY(serve_plain(channel, &request, err));
        TRY(channel_send_empty(channel, FRAME_DONE, err));
    }
}

/* Accepts connections only from the host. Programs in the guest can reach this port too, and must
 * not be able to act as root through it. */
static int accept_host(void)
{
    for (;;) {
        struct sockaddr_vm peer = {0};
        int fd =
            accept4(listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);

        if (fd >= 0 && peer.svm_cid == VMADDR_CID_HOST)
            return fd;
        if (fd >= 0)
            close(fd);
        else
            usleep(ACCEPT_RETRY_MS * 1000);
    }
}

static int start_worker(void);

/* Returns true if this worker should wait for another connection. A worker that is about to exit is
 * never counted as idle, even briefly, because the last idle worker would then start no
 * replacement. */
static bool rejoin_idle(void)
{
    for (int count = idle_workers; count < WORKERS_IDLE;) {
        if (atomic_compare_exchange_weak(&idle_workers, &count, count + 1))
            return true;
    }
    return false;
}

/* The body of a worker thread. It prepares its buffer and cgroup before a connection arrives. */
static void *work(void *unused)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    AUTO(group_close) struct group group = {.fd = -1};
    struct error err;

    if (channel_open(&channel, -1, FRAME_EXEC_MAX, &err) == 0) {
        do {
            group_open(&group, &err);
            channel.fd = accept_host();
            if (--idle_workers == 0)
                start_worker();
            if (serve_requests(&channel, &group, &err) < 0 && err.code != ECONNRESET)
                channel_send_failure(&channel, &err);
            fd_close(&channel.fd);
        } while (rejoin_idle());
    } else {
        idle_workers--;
    }
    return unused;
}

static int start_worker(void)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
    idle_workers++;
    errno = pthread_create(&thread, &attributes, work, NULL);
    pthread_attr_destroy(&attributes);
    if (errno == 0)
        return 0;
    idle_workers--;
    return -1;
}

int server_start(struct error *err)
{
    struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = AGENT_PORT};

    listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on vsock");
    for (int i = 0; i < WORKERS_IDLE; i++) {
        if (start_worker() < 0)
            return error_errno(err, "cannot start a thread");
    }
    return 0;
}
