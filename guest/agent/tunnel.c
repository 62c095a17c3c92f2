#include "guest/agent/tunnel.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/relay.h"
#include "guest/agent/interfaces.h"

struct tunnel {
    struct relay relay;
    enum relay_state state;
};

static int dial(const void *address, socklen_t size)
{
    AUTO_CLOSE int fd =
        socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, address, size) < 0)
        return -1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd_take(&fd);
}

/* Tries both loopback addresses and then the guest's own. A server that binds "localhost" may
 * listen on either loopback, and one that binds the guest's host name listens on neither. */
static int reach(uint16_t port, struct error *err)
{
    struct sockaddr_in loopback = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 loopback6 = {AF_INET6, htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct sockaddr_in own = {AF_INET, htons(port), interfaces_own_address()};
    int fd = dial(&loopback, sizeof loopback);

    if (fd < 0 && (fd = dial(&loopback6, sizeof loopback6)) < 0 &&
        (fd = dial(&own, sizeof own)) < 0)
        return error_errno(err, "cannot reach port %u", port);
    return fd;
}

/* Connects only to the guest's own address. In a guest with no network that is the loopback
 * address, so this fails there. */
static int reach_outward(uint16_t port, struct error *err)
{
    struct sockaddr_in own = {AF_INET, htons(port), interfaces_own_address()};

    if (own.sin_addr.s_addr == htonl(INADDR_LOOPBACK))
        return error_set(err, ECONNREFUSED, "the guest has no outward address");

    int fd = dial(&own, sizeof own);
    return fd < 0 ? error_errno(err, "cannot reach port %u on the guest's outward address", port)
                  : fd;
}

static void on_ready(struct relay *relay)
{
    struct tunnel *tunnel = CONTAINER_OF(relay, struct tunnel, relay);

    if (tunnel->state == RELAY_OPEN)
        tunnel->state = relay_step(relay, &(uint64_t){UINT64_MAX});
}

int tunnel_run(struct channel *channel, struct frame *request, struct error *err)
{
    AUTO(loop_close) struct loop loop = {.fd = -1};
    struct tunnel tunnel;
    uint16_t port;

    TRY(frame_take(request, &port, sizeof port, err));

    AUTO_CLOSE int server = (request->type == FRAME_CONNECT ? reach : reach_outward)(port, err);
    TRY(server);
    TRY(loop_open(&loop, err));
    TRY(channel_send_empty(channel, FRAME_DONE, err));

    /* From here on there are no frames, so a failure can only close the connection. */
    tunnel.state = relay_open(&tunnel.relay, &loop, fd_take(&channel->fd), on_ready);
    tunnel.relay.ends[1].socket.fd = fd_take(&server);
    for (on_ready(&tunnel.relay); tunnel.state == RELAY_OPEN;)
        loop_turn(&loop, NEVER);
    relay_close(&tunnel.relay, tunnel.state == RELAY_BROKEN);
    return 0;
}
