/* Fuzzes the reader of egress logs. Callers must get only plain text, whatever the gateway
 * wrote. */
#include "sandbox/events.h"
#include "tests/fuzz/fuzz.h"

static int check_event(void *context, const struct dayfly_event *event)
{
    const char *texts[] = {event->kind, event->protocol, event->name, event->address,
                           event->reason};

    (void)context;
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        for (const unsigned char *at = (const unsigned char *)texts[i]; *at; at++)
            MUST(*at >= ' ' && *at != 0x7f);
    }
    return 0;
}

void fuzz_start(void)
{
    fuzz_seed_text(
        "{'time_ms':1,'event':'close','verdict':'denied','name':'a\\u001b','port':80}\n");
}

void fuzz_one(struct input input)
{
    struct event_reader reader = {check_event};
    struct error err;

    MUST(events_take(&reader, (const char *)input.data, input.size, &err) == 0);
}
