/* The calls about a sandbox's egress policy, its ports, and the tunnels into its guest. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/broker/previews.h"

#define TICKET_CHECK_SECONDS 1
#define PORT_WAIT_MS 60000

static int keep_policy(void *call, const struct dayfly_egress_info *info)
{
    json_t *policy = json_pack(
        "{ss so so ss sI sI sI sI so}", "egress", info->mode, "allow",
        json_from_strings(info->allow), "deny", json_from_strings(info->deny), "proxy", info->proxy,
        "egress_rate", (json_int_t)info->rate, "egress_quota", (json_int_t)info->quota,
        "sent_bytes", (json_int_t)info->sent_bytes, "received_bytes",
        (json_int_t)info->received_bytes, "secrets", json_from_strings(info->secrets));

    return (((struct call *)call)->result = policy) == NULL;
}

int call_get_egress(struct call *call)
{
    return dayfly_egress_inspect(call->sandbox, keep_policy, call);
}

int call_get_rules(struct call *call)
{
    return dayfly_egress_rules(call->sandbox, keep_policy, call);
}

int call_set_egress(struct call *call)
{
    TRY(dayfly_egress_set(call->sandbox, &call->request.create.egress));
    return call_get_egress(call);
}

static int send_event(void *call, const struct dayfly_event *event)
{
    return call_send_item(
        call,
        json_pack("{sI so so so so sI sb so sI sI so so so}", "time_ms", (json_int_t)event->time_ms,
                  "kind", utf8_string(event->kind), "protocol", utf8_string(event->protocol),
                  "name", utf8_string(event->name), "address", utf8_string(event->address), "port",
                  (json_int_t)event->port, "denied", event->denied, "reason",
                  utf8_string(event->reason), "sent", (json_int_t)event->sent, "received",
                  (json_int_t)event->received, "secret", utf8_string(event->secret), "method",
                  utf8_string(event->method), "path", utf8_string(event->path)));
}

int call_egress_log(struct call *call)
{
    return dayfly_egress_log(call->sandbox, 0, send_event, call);
}

int call_follow_egress_log(struct call *call)
{
    TRY(call_end_with_caller(call));
    TRY(link_send(&call->link, LINK_DATA, NULL, 0, last_error()));
    return dayfly_egress_log(call->sandbox, DAYFLY_LOG_FOLLOW, send_event, call);
}

static int send_listener(void *call, const struct dayfly_listener *listener)
{
    return call_send_item(
        call, json_pack("{si ss}", "port", listener->port, "address", listener->address));
}

int call_list_ports(struct call *call)
{
    return dayfly_port_list(call->sandbox, send_listener, call);
}

int call_wait_port(struct call *call)
{
    uint64_t timeout_ms = call->request.timeout_ms ?: PORT_WAIT_MS;
    uint16_t port = (uint16_t)call->request.port;

    TRY(call_end_with_caller(call));

    int is_open = dayfly_port_wait(call->sandbox, port, timeout_ms);
    if (is_open == 0)
        return error_set(last_error(), FAULT_CONFLICT, "nothing listens on port %u after %g s",
                         port, (double)timeout_ms / 1000);
    return MIN(is_open, 0);
}

/* Hands the socket `connected` to the caller, and takes ownership of it. It is -1 if connecting has
 * failed. */
static int tunnel(struct call *call, int connected)
{
    AUTO_CLOSE int socket = connected;

    TRY(socket);
    if (call->from_node) {
        call->tunnel = fd_take(&socket);
        return 0;
    }
    return link_send_socket(&call->link, socket, last_error());
}

/* An id opens every port, so it must not reach what the guest keeps to its loopback. */
int call_preview(struct call *call)
{
    struct error *err = last_error();

    if (call->preview_host[0])
        TRY(call_send_item(call, json_pack("{ss}", "host", call->preview_host)));
    if (tunnel(call, dayfly_connect_outward(call->sandbox, (uint16_t)call->request.port)) == 0)
        return 0;
    if (err->code == ENOTSUP) {
        error_record(err, FAULT_UNSUPPORTED,
                     "a preview by id needs a newer agent than this sandbox has");
        return error_hint(err, "use a signed preview, or hibernate the sandbox and wake it with "
                               "\"cold\": true, which ends its processes");
    }
    if (err->code != ECONNREFUSED)
        return -1;
    err->code = FAULT_GUEST;
    return error_hint(err, "only a signed preview reaches a server that listens on the guest's "
                           "loopback; for this URL it must listen on 0.0.0.0");
}

struct connection {
    const struct call *call;
    int guest;
};

static void *end_with_ticket(void *context)
{
    const struct connection *connection = context;
    const struct call *call = connection->call;

    do
        sleep(TICKET_CHECK_SECONDS);
    while (previews_check(call->shown, call->id.text, call->key.id));
    shutdown(connection->guest, SHUT_RDWR);
    return NULL;
}

/* A WebSocket or a stream must not outlast its URL, so a thread keeps checking the ticket. This
 * process lives as long as the connection does. */
int call_signed_preview(struct call *call)
{
    static struct connection connection;
    uint16_t port = previews_check(call->shown, call->id.text, call->key.id);
    pthread_t thread;

    if (port == 0)
        return fault_no_sandbox(last_error());
    connection = (struct connection){call, dayfly_connect(call->sandbox, port)};
    TRY(connection.guest);

    AUTO_CLOSE int theirs = fcntl(connection.guest, F_DUPFD_CLOEXEC, 0);
    if (theirs < 0 || pthread_create(&thread, NULL, end_with_ticket, &connection) != 0)
        return error_set(last_error(), FAULT_HOST_FULL, "the service has too many connections");
    pthread_detach(thread);
    return tunnel(call, fd_take(&theirs));
}

int call_cdp(struct call *call)
{
    return tunnel(call, dayfly_connect(call->sandbox, BROWSER_CDP_PORT));
}

int call_view(struct call *call)
{
    return tunnel(call, dayfly_connect(call->sandbox, BROWSER_VIEW_PORT));
}

int call_watch_browser(struct call *call)
{
    return call_view(call);
}

static void copy(int from, int to)
{
    char data[LINK_DATA_MAX];

    while (io_wait(from, POLLIN, NEVER) > 0) {
        ssize_t size = read(from, data, sizeof data);

        if ((size < 0 && errno != EAGAIN) || size == 0 ||
            io_write(to, data, (size_t)MAX(size, 0)) < 0)
            break;
    }
    shutdown(to, SHUT_WR);
}

static void *copy_from_guest(void *context)
{
    const struct call *call = context;

    copy(call->tunnel, call->link.fd);
    return NULL;
}

/* The last wait returns once both directions of the link have been shut down. The process then
 * exits. */
void call_carry_tunnel(struct call *call)
{
    pthread_t thread;

    if (link_send(&call->link, LINK_SOCKET, NULL, 0, last_error()) < 0 ||
        pthread_create(&thread, NULL, copy_from_guest, call) != 0)
        return;
    copy(call->link.fd, call->tunnel);
    io_wait(call->link.fd, 0, NEVER);
}
