/* A guest's ports: which are open, connections to them, and the host ports that lead to them. */
#include <arpa/inet.h>
#include <errno.h>

#include "sandbox/guest_request.h"

#define LISTENERS_MAX (UINT64_C(1) << 18)
/* The pause between two looks for a port doubles from the first to the second of these. */
#define FIRST_PAUSE_MS 5
#define LONGEST_PAUSE_MS 100

static int receive_listeners(struct guest_request *request, dayfly_listener_fn *report,
                             void *context)
{
    char address[INET6_ADDRSTRLEN];
    struct listener listener;
    struct frame frame;

    TRY(guest_request_send(request, FRAME_PORTS, NULL, 0));
    for (uint64_t count = 0; count <= LISTENERS_MAX; count++) {
        TRY(channel_receive(&request->channel, &frame, request->err));
        if (frame.type == FRAME_DONE)
            return 0;
        if (frame.type != FRAME_LISTENER)
            return frame_refuse(&frame, request->err);
        TRY(frame_take(&frame, &listener, sizeof listener, request->err));
        if (!inet_ntop(listener.family, listener.address, address, sizeof address))
            return frame_refuse(&frame, request->err);
        TRY(api_check_callback(report(context, &(struct dayfly_listener){listener.port, address}),
                               request->err));
    }
    return error_set(request->err, EPROTO, "the guest lists too many ports");
}

int dayfly_port_list(dayfly_sandbox *sandbox, dayfly_listener_fn *report, void *context)
{
    REQUEST(request, sandbox, "the list of ports");

    return receive_listeners(&request, report, context) < 0 ? guest_request_fail(&request) : 0;
}

static int clear_if_found(void *wanted, const struct dayfly_listener *listener)
{
    if (listener->port == *(uint16_t *)wanted)
        *(uint16_t *)wanted = 0;
    return 0;
}

int dayfly_port_wait(dayfly_sandbox *sandbox, uint16_t guest_port, uint64_t timeout_ms)
{
    int64_t deadline = deadline_in_ms(timeout_ms);

    if (guest_port == 0)
        return error_set(last_error(), EINVAL, "a port is a number from 1 to 65535");
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN(2 * pause_ms, LONGEST_PAUSE_MS)) {
        TRY(dayfly_port_list(sandbox, clear_if_found, &guest_port));
        if (guest_port == 0 || clock_now() >= deadline)
            return guest_port == 0;
        clock_sleep_ms(pause_ms);
    }
}

static int open_tunnel(dayfly_sandbox *sandbox, enum frame_type type, uint16_t guest_port)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct error *err = last_error();
    struct frame answer;

    if (agent_connect(sandbox, &channel, FULL_DISK_IGNORE, err) < 0 ||
        channel_send(&channel, type, &guest_port, sizeof guest_port, NULL, 0, err) < 0 ||
        channel_expect(&channel, FRAME_DONE, &answer, err) < 0)
        return agent_explain(sandbox, err);
    return fd_take(&channel.fd);
}

int dayfly_connect(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return open_tunnel(sandbox, FRAME_CONNECT, guest_port);
}

int dayfly_connect_outward(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return open_tunnel(sandbox, FRAME_CONNECT_OUTWARD, guest_port);
}

static int ask_for_port(dayfly_sandbox *sandbox, const char *operation, uint16_t guest_port,
                        uint16_t host_port)
{
    json_t *ports = json_pack("{si si}", "guest_port", guest_port, "host_port", host_port);
    AUTO_JSON *answer = sandbox_ask(sandbox, (struct keeper_call){operation, ports}, last_error());

    return answer ? (int)json_get_integer(answer, "host_port") : -1;
}

int dayfly_port_open(dayfly_sandbox *sandbox, uint16_t guest_port, uint16_t host_port)
{
    return ask_for_port(sandbox, "open_port", guest_port, host_port);
}

int dayfly_port_close(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return ask_for_port(sandbox, "close_port", guest_port, 0);
}
