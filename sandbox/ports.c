/* Ports of the host that lead into a guest. Its keeper listens on them. */
#include "base/clock.h"
#include "sandbox/sandbox.h"

static int ask_for_port(dayfly_sandbox *sandbox, const char *operation, uint16_t guest_port,
                        uint16_t host_port)
{
    AUTO_JSON *answer = sandbox_ask(
        sandbox,
        json_pack("{ss si si}", "op", operation, "guest_port", guest_port, "host_port", host_port),
        NULL, NULL, deadline_in_ms(KEEPER_PATIENCE_MS), last_error());

    return answer ? (int)json_integer_value(json_object_get(answer, "host_port")) : -1;
}

int dayfly_port_open(dayfly_sandbox *sandbox, uint16_t guest_port, uint16_t host_port)
{
    return ask_for_port(sandbox, "open_port", guest_port, host_port);
}

int dayfly_port_close(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return ask_for_port(sandbox, "close_port", guest_port, 0);
}
