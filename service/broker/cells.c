/* The calls about code cells. PandaStack's clients have routes of their own, which call a context a
 * session, and answer in a flatter form. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/broker/call.h"

static bool is_for_pandastack(const struct call *call)
{
    return call->operation->id == OP_RUN_IN_SESSION;
}

/* A type that is not UTF-8 is left out. */
static int send_result(void *call, const struct dayfly_cell_result *result)
{
    json_t *data = json_object();

    for (const char *const *format = result->formats; *format; format += 2)
        json_object_set_new(data, format[0], utf8_string(format[1]));
    return call_send_item(call,
                          is_for_pandastack(call)
                              ? data
                              : json_pack("{sb so}", "is_value", result->is_value, "data", data));
}

static int keep_end(void *context, const struct dayfly_cell_end *end)
{
    struct call *call = context;
    json_t *exception =
        end->error_name
            ? json_pack("{so so so}", "name", utf8_string(end->error_name), "value",
                        utf8_string(end->error_value), "traceback", utf8_string(end->traceback))
            : NULL;

    call->result =
        json_pack("{si sb sb sI sI so?}", "exit_code", end->status, "timed_out", end->timed_out,
                  "restarted", end->restarted, "execution_count", (json_int_t)end->execution_count,
                  "duration_ms", (json_int_t)(end->duration_us / 1000), "exception", exception);
    if (is_for_pandastack(call) && end->traceback)
        json_object_set_new(call->result, "error", utf8_string(end->traceback));
    return call->result == NULL;
}

int call_run_code(struct call *call)
{
    const struct request *request = &call->request;
    struct dayfly_cell_options options = {sizeof options, request->code,
                                          request->name,  request->timeout_ms,
                                          call_send_data, call_send_stderr,
                                          send_result,    keep_end,
                                          call,           request->command.options.env};

    TRY(call_end_with_caller(call));
    return dayfly_cell_run(call->sandbox, &options);
}

int call_run_in_session(struct call *call)
{
    return call_run_code(call);
}

static int send_context(void *call, const char *name, const char *cwd)
{
    return call_send_item(call, json_pack("{ss so}", "name", name, "cwd", utf8_escape(cwd)));
}

int call_list_contexts(struct call *call)
{
    return dayfly_context_list(call->sandbox, send_context, call);
}

int call_interrupt_context(struct call *call)
{
    return dayfly_context_interrupt(call->sandbox, call->request.name);
}

int call_remove_context(struct call *call)
{
    return dayfly_context_remove(call->sandbox, call->request.name);
}

int call_open_session(struct call *call)
{
    uint64_t random;
    char invented[32];
    const char *name = call->request.name ?: invented;

    if (io_random(&random, sizeof random) < 0)
        return error_errno(last_error(), "cannot name the context");
    text_format(invented, sizeof invented, "%016" PRIx64, random);
    TRY(dayfly_context_open(call->sandbox, name, call->request.path));
    call->result = json_pack("{ss}", "id", name);
    return 0;
}
