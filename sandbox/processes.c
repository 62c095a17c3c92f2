/* The processes that were started in a guest, and left running. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "guest/strings.h"
#include "sandbox/guest_request.h"
#include "sandbox/shell.h"

#define FEATURE "a started process"
/* No guest has more tasks than this. */
#define PROCESSES_MAX (UINT64_C(1) << 16)

static int ask(struct guest_request *request, enum frame_type type, int pid,
               struct process_request body)
{
    if (pid <= 0)
        return error_set(request->err, EINVAL, "a pid is a number above zero");
    body.pid = (uint32_t)pid;
    return guest_request_send(request, type, &body, sizeof body);
}

/* Returns the command line, or the arguments with spaces between them. */
static const char *join_arguments(struct strings arguments)
{
    const char *line = shell_find_line(arguments.next, (size_t)(arguments.end - arguments.next));

    for (char *at = arguments.next; !line && at + 1 < arguments.end; at++)
        *at = (char)(*at ?: ' ');
    return line ?: arguments.next;
}

static int report_process(struct frame *frame, dayfly_process_fn *report, void *context,
                          struct error *err)
{
    struct process_record record;
    struct strings arguments;

    if (frame->type != FRAME_PROCESS || frame->size > sizeof record + PROCESS_COMMAND_MAX)
        return frame_refuse(frame, err);
    TRY(frame_take(frame, &record, sizeof record, err));
    TRY(strings_open(&arguments, frame, err));

    AUTO_FREE const char **argv = calloc(strings_count(arguments) + 1, sizeof *argv);
    char line[PROCESS_COMMAND_MAX + 1];
    if (!argv)
        return error_errno(err, "cannot describe the process");
    memcpy(line, frame->data, frame->size + 1);
    for (const char **next = argv; (*next = strings_next(&arguments));)
        next++;

    struct dayfly_process process = {
        (int)(record.pid & INT32_MAX),
        join_arguments((struct strings){line, line + frame->size}),
        .running = (record.flags & PROCESS_RUNNING) != 0,
        .terminal = (record.flags & PROCESS_TERMINAL) != 0,
        .status = record.exit.timed_out ? STATUS_TIMED_OUT : record.exit.status,
        .signal = record.exit.signal,
        .timed_out = record.exit.timed_out != 0,
        .out_of_memory = record.exit.out_of_memory != 0,
        .started = (uint64_t)MAX(record.started_ns / NS_PER_SECOND, 0),
        .duration_ms = record.duration_ms & INT64_MAX,
        .cpu_used_ms = record.cpu_ms & INT64_MAX,
        .output_start = record.output_start & INT64_MAX,
        .output_end = record.output_end & INT64_MAX,
        .argv = argv,
    };
    return report ? api_check_callback(report(context, &process), err) : 0;
}

static int receive_list(struct guest_request *request, dayfly_process_fn *report, void *context)
{
    struct frame frame;

    TRY(guest_request_send(request, FRAME_PROCESS_LIST, NULL, 0));
    request->channel.deadline = deadline_in_ms(AGENT_TIMEOUT_MS);
    for (uint64_t count = 0; count <= PROCESSES_MAX; count++) {
        TRY(channel_receive(&request->channel, &frame, request->err));
        if (frame.type == FRAME_DONE)
            return 0;
        TRY(report_process(&frame, report, context, request->err));
    }
    return error_set(request->err, EPROTO, "the guest lists too many processes");
}

int dayfly_process_list(dayfly_sandbox *sandbox, dayfly_process_fn *report, void *context)
{
    REQUEST(request, sandbox, FEATURE);

    return receive_list(&request, report, context) < 0 ? guest_request_fail(&request) : 0;
}

static int await_process(struct guest_request *request, int pid, uint64_t timeout_ms,
                         dayfly_process_fn *report, void *context)
{
    struct frame frame;

    TRY(ask(request, FRAME_PROCESS_WAIT, pid, (struct process_request){.timeout_ms = timeout_ms}));
    request->channel.deadline = deadline_in_ms(MIN(timeout_ms, INT64_MAX) + AGENT_TIMEOUT_MS);
    TRY(guest_request_await(request, &frame));
    return report_process(&frame, report, context, request->err);
}

int dayfly_process_wait(dayfly_sandbox *sandbox, int pid, uint64_t timeout_ms,
                        dayfly_process_fn *report, void *context)
{
    REQUEST(request, sandbox, FEATURE);

    return guest_request_finish(&request,
                                await_process(&request, pid, timeout_ms, report, context));
}

/* `*offset` is where the piece should start, and becomes its end. */
static int report_output(struct frame *frame, uint64_t *offset,
                         const struct dayfly_read_options *options, struct error *err)
{
    struct output head;

    TRY(frame_take(frame, &head, sizeof head, err));
    if (head.offset < *offset || head.offset > (uint64_t)INT64_MAX - frame->size ||
        head.offset + frame->size == *offset)
        return error_set(err, EPROTO, "the guest's output does not advance");

    struct dayfly_output output = {head.is_stderr != 0, frame->data, frame->size,
                                   head.offset + frame->size, head.offset - *offset};
    *offset = output.offset;
    return api_check_callback(options->on_output(options->context, &output), err);
}

static int receive_output(struct guest_request *request, int pid,
                          const struct dayfly_read_options *options)
{
    bool follows = options->flags & DAYFLY_READ_FOLLOW;
    uint64_t offset = options->offset;
    struct frame frame;

    TRY(ask(request, FRAME_PROCESS_READ, pid,
            (struct process_request){.flags = follows ? PROCESS_FOLLOW : 0, offset}));
    for (uint64_t taken = 0; follows || taken <= 2 * OUTPUT_KEPT; taken += MAX(frame.size, 1)) {
        TRY(follows ? guest_request_await(request, &frame)
                    : channel_receive(&request->channel, &frame, request->err));
        if (frame.type != FRAME_OUTPUT)
            return report_process(&frame, options->on_end, options->context, request->err);
        TRY(report_output(&frame, &offset, options, request->err));
    }
    return error_set(request->err, EPROTO, "the guest sends more output than it keeps");
}

int dayfly_process_read(dayfly_sandbox *sandbox, int pid, const struct dayfly_read_options *options)
{
    REQUEST(request, sandbox, FEATURE);
    struct dayfly_read_options known;

    TRY(api_read_options(&known, sizeof known, options, request.err));
    TRY(api_check_flags(known.flags, DAYFLY_READ_FOLLOW, request.err));
    if (!known.on_output)
        return error_set(request.err, EINVAL, "a read needs `on_output`");
    return guest_request_finish(&request, receive_output(&request, pid, &known));
}

static int send_input(struct guest_request *request, int pid, dayfly_source_fn *next, void *context,
                      bool closes)
{
    struct frame answer;

    TRY(ask(request, FRAME_PROCESS_WRITE, pid, (struct process_request){0}));
    TRY(channel_expect(&request->channel, FRAME_DONE, &answer, request->err));

    /* The agent gives up on a process that reads nothing, but one that reads slowly can take long.
     */
    request->channel.timeout_ms = AGENT_LONG_TIMEOUT_MS;
    TRY(guest_request_stream(request, FRAME_INPUT, next, context));
    return channel_send_empty(&request->channel, closes ? FRAME_INPUT_END : FRAME_END,
                              request->err);
}

int dayfly_process_write(dayfly_sandbox *sandbox, int pid, dayfly_source_fn *next, void *context,
                         uint64_t flags)
{
    REQUEST(request, sandbox, FEATURE);

    TRY(api_check_flags(flags, DAYFLY_STDIN_CLOSE, request.err));
    return guest_request_finish(&request, send_input(&request, pid, next, context, flags != 0));
}

int dayfly_process_signal(dayfly_sandbox *sandbox, int pid, int signal)
{
    REQUEST(request, sandbox, FEATURE);
    struct process_request body = {.signal = (uint32_t)signal};

    if (signal < 1 || signal >= NSIG)
        return error_set(request.err, EINVAL, "there is no signal %d", signal);
    return guest_request_finish(&request, ask(&request, FRAME_PROCESS_SIGNAL, pid, body));
}

int dayfly_process_resize(dayfly_sandbox *sandbox, int pid, uint16_t rows, uint16_t columns)
{
    REQUEST(request, sandbox, FEATURE);
    struct process_request body = {.window = {rows, columns}};

    return guest_request_finish(&request, ask(&request, FRAME_PROCESS_RESIZE, pid, body));
}
