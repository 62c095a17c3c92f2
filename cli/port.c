#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"

static bool closing;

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
