#include "keeper/ports.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/relay.h"
#include "guest/protocol.h"
#include "keeper/vsock.h"
#include "net/address.h"

enum {
    CLIENT,
    AGENT
};

struct port {
    struct watch listener;
    struct keeper *keeper; /* NULL if this slot is free */
    uint16_t guest, host;
};

struct tunnel {
    struct relay relay;
    bool confirmed;
};

static struct port ports[PORTS_MAX];
static unsigned tunnel_count;

static void update_listeners(void)
{
    for (struct port *port = ports; port < ports + PORTS_MAX; port++) {
        if (port->keeper)
            loop_watch(&port->keeper->loop, &port->listener,
                       tunnel_count < TUNNELS_MAX ? EPOLLIN : 0);
    }
}

static void close_tunnel(struct tunnel *tunnel, bool reset)
{
    relay_close(&tunnel->relay, reset);
    free(tunnel);
    tunnel_count--;
    update_listeners();
}

/* Reads the VMM's "OK", and then the agent's FRAME_DONE. Nothing is read from the client until both
 * have arrived. */
static enum relay_state await_confirmation(struct tunnel *tunnel)
{
    static const struct frame_header done = {0, FRAME_DONE, PROTOCOL_VERSION};
    struct relay_end *agent = &tunnel->relay.ends[AGENT];
    size_t size = VSOCK_CONFIRMATION_SIZE + sizeof done;

    if (relay_fill(agent, &(uint64_t){size - agent->end}) < 0 || agent->ended)
        return RELAY_BROKEN;
    if (agent->end < size)
        return RELAY_OPEN;
    agent->end = 0;
    tunnel->confirmed = memcmp(agent->buffer + VSOCK_CONFIRMATION_SIZE, &done, sizeof done) == 0;
    return tunnel->confirmed ? RELAY_OPEN : RELAY_BROKEN;
}

static void on_tunnel(struct relay *relay)
{
    struct tunnel *tunnel = CONTAINER_OF(relay, struct tunnel, relay);
    enum relay_state state = tunnel->confirmed ? RELAY_OPEN : await_confirmation(tunnel);

    if (tunnel->confirmed)
        state = relay_step(relay, &(uint64_t){UINT64_MAX});
    if (state != RELAY_OPEN)
        close_tunnel(tunnel, state == RELAY_BROKEN);
}

static int call_agent(struct tunnel *tunnel, const struct port *port)
{
    struct __attribute__((packed)) {
        char greeting[sizeof VSOCK_GREETING - 1];
        struct frame_header header;
        uint16_t port;
    } request = {
        VSOCK_GREETING, {sizeof request.port, FRAME_CONNECT, PROTOCOL_VERSION}, port->guest};
    struct error ignored;
    int fd =
        socket_connect(port->keeper->folder, ENTRY_VSOCK, SOCK_STREAM | SOCK_NONBLOCK, &ignored);

    tunnel->relay.ends[AGENT].socket.fd = fd;
    if (fd < 0 || socket_send(fd, &request, sizeof request, NULL) != sizeof request)
        return -1;
    return relay_await(&tunnel->relay, 0, EPOLLIN);
}

static void on_listener(struct watch *watch, uint32_t events)
{
    struct port *port = CONTAINER_OF(watch, struct port, listener);
    int fd = loop_accept(&port->keeper->loop, watch);
    struct tunnel *tunnel = fd < 0 ? NULL : calloc(1, sizeof *tunnel);

    (void)events;
    if (!tunnel) {
        fd_close(&fd);
        return;
    }
    tunnel_count++;
    update_listeners();
    if (relay_open(&tunnel->relay, &port->keeper->loop, fd, on_tunnel) < 0 ||
        call_agent(tunnel, port) < 0)
        close_tunnel(tunnel, true);
}

/* Accepted sockets inherit TCP_NODELAY. */
static int listen_on(struct port *port, struct error *err)
{
    struct sockaddr_in address = address_socket(INADDR_LOOPBACK, port->host);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_errno(err, "cannot listen on 127.0.0.1:%u", port->host);
    port->host = ntohs(address.sin_port);
    port->listener = (struct watch){fd_take(&fd), on_listener};
    return 0;
}

int ports_open(struct keeper *keeper, uint16_t guest_port, uint16_t host_port, struct error *err)
{
    struct port *vacant = NULL;

    for (struct port *port = ports; port < ports + PORTS_MAX; port++) {
        if (!port->keeper)
            vacant = port;
        else if (port->guest == guest_port && (host_port == 0 || port->host == host_port))
            return port->host;
    }
    if (!vacant)
        return error_set(err, EMFILE, "a sandbox has at most %d ports", PORTS_MAX);
    *vacant = (struct port){.guest = guest_port, .host = host_port};
    TRY(listen_on(vacant, err));
    vacant->keeper = keeper;
    update_listeners();
    return vacant->host;
}

int ports_close(uint16_t guest_port, struct error *err)
{
    bool found = false;

    for (struct port *port = ports; port < ports + PORTS_MAX; port++) {
        if (port->keeper && port->guest == guest_port) {
            loop_drop(&port->keeper->loop, &port->listener);
            port->keeper = NULL;
            found = true;
        }
    }
    return found ? 0 : error_set(err, ENOENT, "guest port %u is not forwarded", guest_port);
}
