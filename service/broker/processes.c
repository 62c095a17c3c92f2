/* The calls about started processes. */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "service/broker/call.h"

static json_t *describe(const struct dayfly_process *process)
{
    json_t *argv = json_array();

    for (const char *const *word = process->argv; *word; word++)
        json_array_append_new(argv, utf8_string(*word));
    return json_pack("{si so si so sb sb so sb sb so sI sI sI sI}", "pid", process->pid, "argv",
                     argv, "signal", process->signal, "command", utf8_string(process->command),
                     "running", process->running, "tty", process->terminal, "exit_code",
                     process->running ? json_null() : json_integer(process->status), "timed_out",
                     process->timed_out, "out_of_memory", process->out_of_memory, "started_at",
                     describe_time(process->started), "duration_ms",
                     (json_int_t)process->duration_ms, "cpu_ms", (json_int_t)process->cpu_used_ms,
                     "output_start", (json_int_t)process->output_start, "output_end",
                     (json_int_t)process->output_end);
}

static int keep_process(void *call, const struct dayfly_process *process)
{
    return (((struct call *)call)->result = describe(process)) == NULL;
}

static int send_process(void *call, const struct dayfly_process *process)
{
    return call_send_item(call, describe(process));
}

static int pid_of(const struct call *call)
{
    return (int)call->request.process.pid;
}

/* A process that starts sends no output on its own connection. One that cannot sends the reason. */
static int keep_reason(void *reason, const void *data, size_t size)
{
    const char *line = data;

    error_record(reason, EINVAL, "%.*s", (int)size - (line[size - 1] == '\n'), line);
    return 0;
}

int call_start_process(struct call *call)
{
    struct dayfly_exec_options options = call->request.command.options;
    struct dayfly_exec_result result = DAYFLY_OPTIONS(dayfly_exec_result);
    struct error reason = {0};

    options.flags |= DAYFLY_EXEC_START;
    options.on_stderr = keep_reason;
    options.context = &reason;
    TRY(dayfly_exec(call->sandbox, &options, &result));
    if (!result.pid)
        return error_set(last_error(), EINVAL, "cannot start %s",
                         text_after(reason.message, "dayfly: ") ?: "the process");
    return dayfly_process_wait(call->sandbox, result.pid, 0, keep_process, call);
}

int call_list_processes(struct call *call)
{
    return dayfly_process_list(call->sandbox, send_process, call);
}

int call_inspect_process(struct call *call)
{
    return dayfly_process_wait(call->sandbox, pid_of(call), 0, keep_process, call);
}

int call_wait_process(struct call *call)
{
    TRY(call_end_with_caller(call));
    return dayfly_process_wait(call->sandbox, pid_of(call),
                               call->request.timeout_ms ?: DAYFLY_UNLIMITED, keep_process, call);
}

static int send_output(void *call, const struct dayfly_output *output)
{
    json_t *piece =
        json_pack("{ss sI sI}", "stream", output->is_stderr ? "stderr" : "stdout", "offset",
                  (json_int_t)output->offset, "dropped", (json_int_t)output->dropped);

    if (!utf8_add_bytes(piece, "chunk", "base64", output->data, output->size)) {
        json_decref(piece);
        return -1;
    }
    return call_send_item(call, piece);
}

int call_read_process(struct call *call)
{
    struct dayfly_read_options options = {sizeof options,
                                          call->request.follow % 2 ? DAYFLY_READ_FOLLOW : 0,
                                          call->request.process.offset,
                                          send_output,
                                          keep_process,
                                          call};

    TRY(call_end_with_caller(call));
    TRY(dayfly_process_read(call->sandbox, pid_of(call), &options));
    call->result = json_pack("{so}", "process", call->result);
    return 0;
}

int call_write_process(struct call *call)
{
    return dayfly_process_write(call->sandbox, pid_of(call), upload_next_piece,
                                &(struct upload){&call->link},
                                call->request.process.closes % 2 ? DAYFLY_STDIN_CLOSE : 0);
}

int call_signal_process(struct call *call)
{
    int number;

    if (!text_to_signal(call->request.process.signal, &number))
        return error_set(last_error(), EINVAL, "there is no signal \"%s\"",
                         call->request.process.signal);
    return dayfly_process_signal(call->sandbox, pid_of(call), number);
}

int call_resize_process(struct call *call)
{
    const struct command_request *size = &call->request.command;

    return dayfly_process_resize(call->sandbox, pid_of(call), (uint16_t)size->rows,
                                 (uint16_t)size->columns);
}
