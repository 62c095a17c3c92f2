#include "sandbox/sandbox.h"

#include "service/broker/call.h"

int call_send_data(void *call, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LINK_DATA_MAX)
        TRY(link_send(&((struct call *)call)->link, LINK_DATA, (const char *)data + done,
                      MIN(size - done, LINK_DATA_MAX), last_error()));
    return 0;
}

int call_send_item(struct call *call, json_t *item)
{
    return item ? link_send_json(&call->link, LINK_ITEM, item, last_error()) : -1;
}

void call_send_progress(void *call, const char *line)
{
    call_send_item(call, json_pack("{ss}", "line", line));
}

bool call_is_awake(const struct call *call)
{
    return !call->sandbox->dormant && sandbox_settle(call->sandbox);
}
