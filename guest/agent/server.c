#include "guest/agent/server.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "guest/agent/requests.h"

/* Two workers wait for connections, so that one can accept a connection without first starting a
 * replacement. */
#define WORKERS_IDLE 2
#define WORKER_STACK_SIZE MIB
#define ACCEPT_RETRY_MS 10

static int listener = -1;
static atomic_int idle_workers;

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
            if (requests_serve(&channel, &group, &err) < 0 && err.code != ECONNRESET)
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
