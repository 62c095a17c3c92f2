#include "net/gateway/event.h"

#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "net/address.h"

static json_t *number_if(bool present, uint64_t number)
{
    return present ? json_integer((json_int_t)number) : NULL;
}

/* The write blocks until the log has room, so a guest cannot make the gateway drop a line by
 * flooding it. */
void gateway_log(const struct event *event)
{
    bool counts = strcmp(event->kind, "close") == 0;
    struct address_text address = address_format(event->address);
    AUTO_JSON *line = json_pack(
        "{sI ss ss ss* ss* ss* so* so* so* ss* ss* ss* ss*}", "time_ms",
        (json_int_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS), "event", event->kind, "verdict",
        event->denial ? "denied" : "allowed", "protocol", event->protocol, "name",
        event->name && event->name[0] ? event->name : NULL, "address",
        event->address ? address.text : NULL, "port", number_if(event->port, event->port), "sent",
        number_if(counts, event->sent), "received", number_if(counts, event->received), "reason",
        event->denial ? event->denial : event->remark, "secret", event->secret, "method",
        event->method, "path", event->path);
    char text[2 * KIB];
    size_t size = json_dumpb(line, text, sizeof text - 1, JSON_COMPACT);

    if (size > 0 && size < sizeof text) {
        text[size] = '\n';
        io_write(STDOUT_FILENO, text, size + 1);
    }
}
