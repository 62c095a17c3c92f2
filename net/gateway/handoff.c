#include "net/gateway/handoff.h"

#include <string.h>

#include "base/socket.h"

int handoff_send(int interceptor, const struct bound_host *host, struct relay *relay)
{
    static struct handoff message;
    struct relay_end *guest = &relay->ends[0];
    int ends[2];

    TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));

    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    message.host = *host;
    memcpy(message.hello, guest->buffer, guest->end);
    TRY(socket_send(interceptor, &message, offsetof(struct handoff, hello) + guest->end,
                    &(struct fd_list){{guest->socket.fd, theirs}, 2}));
    loop_drop(relay->loop, &guest->socket);
    *guest = (struct relay_end){{fd_take(&ours), guest->socket.ready}, relay, guest->buffer};
    return 0;
}
