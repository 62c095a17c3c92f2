#include "service/front/keep_alive.h"

#include "base/clock.h"
#include "base/text.h"

/* The filler for each kind of reply. `first_ms` is the delay before an unknown client gets its
 * first filler, or 0 if it gets none.
 *
 * A command's result and an event stream can carry a failure to any client. Other bodies cannot, so
 * they begin as late as the usual proxy timeout of one minute allows. A client may never read the
 * body of a call that returns nothing, and would take the status for the outcome. PandaStack's
 * TypeScript client is one that does not. A file has no filler, because all its bytes matter. */
static const struct {
    struct filler filler;
    uint64_t first_ms;
} kinds[] = {
    [REPLY_EVENTS] = {{HTTP_STATUS_OK, TYPE_EVENTS, ":\n\n"}, KEEP_ALIVE_MS},
    [REPLY_OUTPUT] = {{HTTP_STATUS_OK, TYPE_JSON, " "}, KEEP_ALIVE_MS},
    [REPLY_CREATED] = {{HTTP_STATUS_CREATED, TYPE_JSON, " "}, KEEP_STATUS_MS},
    [REPLY_LIST] = {{HTTP_STATUS_OK, TYPE_JSON, " "}, KEEP_STATUS_MS},
    [REPLY_BROWSER] = {{HTTP_STATUS_OK, TYPE_JSON, " "}, KEEP_STATUS_MS},
    [REPLY_RESULT] = {{HTTP_STATUS_OK, TYPE_JSON, " "}},
    [REPLY_MERGE] = {{HTTP_STATUS_OK, TYPE_JSON, " "}},
    [REPLY_BYTES] = {{0}},
};

json_t *keep_alive_describe(const struct error *why)
{
    json_t *fault = fault_describe(why);

    json_object_set_new(fault, "http_status", json_integer(fault_status(why->code)));
    return fault;
}

bool keep_alive_is_asked_for(const struct message *request)
{
    return message_header(request, "Dayfly-Late-Errors") != NULL;
}

bool keep_alive_is_for_pandastack(const struct message *request)
{
    return text_after(message_header(request, "User-Agent") ?: "", "pandastack-py/") != NULL;
}

void keep_alive_start(struct exchange *exchange, enum reply reply)
{
    bool reads_every_body = keep_alive_is_asked_for(&exchange->request) ||
                            keep_alive_is_for_pandastack(&exchange->request);
    uint64_t first_ms = reads_every_body ? KEEP_ALIVE_MS : kinds[reply].first_ms;

    if (kinds[reply].filler.text && first_ms) {
        exchange->filler = &kinds[reply].filler;
        exchange->filler_due = deadline_in_ms(first_ms);
    }
}
