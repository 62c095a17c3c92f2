/* Connections to a guest's ports, and the host ports that its keeper forwards to them. */
#include "sandbox/agent.h"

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
