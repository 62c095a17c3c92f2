/* The calls that run a command. */
#include "service/broker/call.h"

static int send_pid(void *call, int pid)
{
    return call_send_item(call, json_pack("{si}", "pid", pid));
}

/* An empty first LINK_DATA frame tells the front that the command has started. A process that is
 * followed also sends an item with its pid. */
int call_exec(struct call *call)
{
    struct dayfly_exec_options options = call->request.command.options;
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);

    options.on_stdout = call_send_data;
    options.on_stderr = call_send_stderr;
    options.on_start = send_pid;
    options.context = call;
    TRY(call_end_with_caller(call));

    dayfly_command *command = dayfly_command_start(call->sandbox, &options);
    bool ended = command && link_send(&call->link, LINK_DATA, NULL, 0, last_error()) == 0 &&
                 dayfly_command_wait(command, &result) == 0;
    dayfly_command_close(command);
    if (!ended)
        return -1;
    call->result = json_pack("{si sb sb sI so*}", "exit_code", result.status, "timed_out",
                             result.timed_out, "out_of_memory", result.out_of_memory != 0,
                             "duration_ms", (json_int_t)(result.duration_us / 1000), "pid",
                             result.pid ? json_integer(result.pid) : NULL);
    if (options.flags & DAYFLY_EXEC_FOLLOW)
        json_set_number(call->result, "signal", (uint64_t)result.signal);
    return 0;
}

/* The sandbox is attached to this worker, so it ends when the worker exits, at the latest. */
int call_run(struct call *call)
{
    TRY(call_create(call));
    return call_exec(call);
}
