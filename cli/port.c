/* The verbs about a guest's ports: port and ports. */
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"

#define WAIT_MS 60000

static bool closing;
static uint64_t awaited, timeout_ms = WAIT_MS;

static int forward(char **operands)
{
    uint64_t ports[2] = {0};

    for (size_t i = 0; i < ARRAY_LEN(ports) && operands[1 + i]; i++) {
        if (!text_to_number(operands[1 + i], UINT16_MAX, &ports[i]) || ports[0] == 0)
            return verb_refuse("\"%s\" is no port from 1 to 65535", operands[1 + i]);
    }
    if (closing && operands[2])
        return verb_refuse("--close takes only the guest's port");

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    int port = !sandbox  ? -1
               : closing ? dayfly_port_close(sandbox, (uint16_t)ports[0])
                         : dayfly_port_open(sandbox, (uint16_t)ports[0], (uint16_t)ports[1]);
    TRY(port);
    if (!closing && wants_json)
        print_json(json_pack("{si ss si}", "guest_port", (int)ports[0], "host", "127.0.0.1",
                             "host_port", port));
    else if (!closing)
        printf("127.0.0.1:%d\n", port);
    return EXIT_SUCCESS;
}

const struct verb verb_port = {
    "port",
    "ID GUEST_PORT [HOST_PORT]",
    forward,
    "Make a guest's TCP port reachable on this host's loopback",
    "curl \"http://$(dayfly port \"$id\" 8000)/\"",
    "It prints the address and returns; the port stays open while the sandbox lives. Without\n"
    "HOST_PORT a free one is taken. It works under any egress policy.",
    (const struct flag[]){
        {"close", FLAG_SWITCH, &closing, NULL, "stop listening for GUEST_PORT"},
        FLAGS_OF(json_flags),
        {0},
    },
};

static int list_one(void *context, const struct dayfly_listener *listener)
{
    (void)context;
    if (wants_json)
        return listing_add_json(
            json_pack("{si ss}", "port", listener->port, "address", listener->address));
    return listing_add_row("%-5u  %s\n", listener->port, listener->address);
}

static int list(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    int is_open = !sandbox  ? -1
                  : awaited ? dayfly_port_wait(sandbox, (uint16_t)awaited, timeout_ms)
                            : 1;

    TRY(is_open);
    if (!is_open)
        return error_set(last_error(), ETIMEDOUT, "nothing listens on port %u after %g s",
                         (unsigned)awaited, (double)timeout_ms / 1000);
    listing_begin("PORT   ADDRESS\n");
    return listing_end(dayfly_port_list(sandbox, list_one, NULL));
}

const struct verb verb_ports = {
    "ports",
    "ID",
    list,
    "List the TCP ports on which a guest listens",
    "dayfly ports --wait 3000 \"$id\"",
    .flags =
        (const struct flag[]){
            {"wait", FLAG_NUMBER, &awaited, "PORT", "first wait until it listens on PORT",
             .number = UINT16_MAX},
            {"timeout", FLAG_DURATION, &timeout_ms, "S",
             "fail if that takes S seconds (default 60)"},
            FLAGS_OF(json_flags),
            {0},
        },
};
