/* Code cells, which a program of the template runs in IPython's kernel. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "guest/strings.h"
#include "sandbox/guest_request.h"

#define FEATURE "a code cell"
#define DEFAULT_CONTEXT "default"
#define CONTEXT_NAME_MAX 64
#define CONTEXTS_MAX 64
#define FORMATS_MAX 32
#define CODE_MAX MIB
/* This script starts the program, as it does after a cold boot. */
#define START_SCRIPT "/etc/dayfly/boot.d/code-interpreter"
/* A cell's timeout begins once its kernel has started, and it is followed by an interrupt. */
#define START_AND_END_MS 600000

struct cell_request {
    struct cell head;
    const char *name, *code, *directory;
    const char *const *variables;
};

static bool is_context_name(const char *name)
{
    return text_is_name(name, CONTEXT_NAME_MAX, "._-") && name[0] != '.';
}

/* The program of an older template takes only the first two strings, so the rest is left out if it
 * says nothing. */
static int compose(const struct cell_request *cell, char **payload, size_t *size)
{
    FILE *stream = open_memstream(payload, size);

    if (!stream)
        return -1;
    fwrite(&cell->head, sizeof cell->head, 1, stream);
    fprintf(stream, "%s%c%s%c", cell->name, 0, cell->code, 0);
    if (cell->directory || (cell->variables && *cell->variables))
        fprintf(stream, "%s%c", cell->directory ?: "", 0);
    for (const char *const *variable = cell->variables; variable && *variable; variable++)
        fprintf(stream, "%s%c", *variable, 0);
    return fclose(stream);
}

/* Sends the request, and receives the first frame of the answer. */
static int ask_once(struct guest_request *request, const struct cell_request *cell,
                    struct frame *first)
{
    AUTO_FREE char *payload = NULL;
    size_t size;

    if (compose(cell, &payload, &size) < 0)
        return error_errno(request->err, "cannot compose the request");
    if (size > FRAME_EXEC_MAX)
        return error_set(request->err, E2BIG, "a cell and its variables have at most %d MiB",
                         (int)(FRAME_EXEC_MAX / MIB));
    channel_close(&request->channel);
    TRY(guest_request_send(request, FRAME_CELL, payload, size));
    TRY(channel_allow(&request->channel, FRAME_CELL_MAX, request->err));
    if (cell->head.action != CELL_RUN || cell->head.timeout_ms)
        request->channel.deadline =
            deadline_in_ms(MIN(cell->head.timeout_ms, INT64_MAX) + START_AND_END_MS);
    return guest_request_await(request, first);
}

/* A command such as "pkill python" can end the program, so this starts it again if need be. */
static int ask(struct guest_request *request, struct cell_request cell, struct frame *first)
{
    struct dayfly_exec_options start = {sizeof start, .argv = (const char *[]){START_SCRIPT, NULL},
                                        .cwd = "/", .user = "root", .timeout_ms = START_AND_END_MS};

    cell.name = cell.name ?: DEFAULT_CONTEXT;
    if (!is_context_name(cell.name))
        return error_set(request->err, EINVAL,
                         "a context's name has 1 to %d letters, digits, dots, dashes and "
                         "underscores, and starts with no dot",
                         CONTEXT_NAME_MAX);
    if (ask_once(request, &cell, first) == 0)
        return 0;
    if (request->err->code == ENOPKG)
        return error_hint(request->err, "create the sandbox from the template code-interpreter");
    if (request->err->code != ECONNREFUSED)
        return -1;
    TRY(dayfly_exec(request->sandbox, &start, NULL));
    return ask_once(request, &cell, first);
}

static int report_result(struct frame *frame, const struct dayfly_cell_options *options,
                         struct error *err)
{
    const char *formats[2 * FORMATS_MAX + 1] = {0};
    struct strings strings;
    uint32_t is_value;

    TRY(frame_take(frame, &is_value, sizeof is_value, err));
    TRY(strings_open(&strings, frame, err));

    size_t count = strings_count(strings);
    if (count % 2 != 0 || count >= ARRAY_LEN(formats))
        return error_set(err, EPROTO, "a cell's result has too many formats, or half of one");
    for (size_t i = 0; i < count; i++)
        formats[i] = strings_next(&strings);

    struct dayfly_cell_result result = {is_value != 0, formats};
    return options->on_result
               ? api_check_callback(options->on_result(options->context, &result), err)
               : 0;
}

static int report_end(struct frame *frame, const struct dayfly_cell_options *options,
                      int64_t started, struct error *err)
{
    struct dayfly_cell_end end = {.duration_us = (uint64_t)((clock_now() - started) / NS_PER_US)};
    struct strings strings;
    struct cell_end head;

    TRY(frame_take(frame, &head, sizeof head, err));
    TRY(strings_open(&strings, frame, err));
    if (strings_count(strings) >= 3) {
        end.error_name = strings_next(&strings);
        end.error_value = strings_next(&strings);
        end.traceback = strings_next(&strings);
    }
    end.timed_out = head.timed_out != 0;
    end.status = end.timed_out ? STATUS_TIMED_OUT : end.error_name != NULL;
    end.restarted = head.restarted != 0;
    end.execution_count = head.execution_count;
    return options->on_end ? api_check_callback(options->on_end(options->context, &end), err) : 0;
}

static int report_output(struct frame *frame, const struct dayfly_cell_options *options,
                         struct error *err)
{
    dayfly_data_fn *take = frame->type == FRAME_STDOUT ? options->on_stdout : options->on_stderr;

    if (frame->type == FRAME_CELL_RESULT)
        return report_result(frame, options, err);
    if ((frame->type != FRAME_STDOUT && frame->type != FRAME_STDERR) || frame->size > FRAME_MAX)
        return frame_refuse(frame, err);
    return take && frame->size > 0
               ? api_check_callback(take(options->context, frame->data, frame->size), err)
               : 0;
}

static int run(struct guest_request *request, const struct dayfly_cell_options *options)
{
    struct cell_request cell = {
        {options->timeout_ms, CELL_RUN}, options->context_name, options->code, NULL, options->env};
    int64_t started = clock_now();
    struct frame frame;

    TRY(ask(request, cell, &frame));
    while (frame.type != FRAME_CELL_END) {
        TRY(report_output(&frame, options, request->err));
        TRY(guest_request_await(request, &frame));
    }
    return report_end(&frame, options, started, request->err);
}

int dayfly_cell_run(dayfly_sandbox *sandbox, const struct dayfly_cell_options *options)
{
    REQUEST(request, sandbox, FEATURE);
    struct dayfly_cell_options known;

    TRY(api_read_options(&known, sizeof known, options, request.err));
    if (!known.code)
        return error_set(request.err, EINVAL, "no code was given");
    if (strlen(known.code) > CODE_MAX)
        return error_set(request.err, E2BIG, "a cell has at most %d MiB of code",
                         (int)(CODE_MAX / MIB));
    TRY(api_check_variables(known.env, "variable", request.err));
    return run(&request, &known) < 0 ? guest_request_fail(&request) : 0;
}

static int report_context(const struct frame *frame, dayfly_context_fn *report, void *context,
                          struct error *err)
{
    const char *name = (const char *)frame->data, *end = name + strlen(name);

    if (frame->type != FRAME_CONTEXT || !is_context_name(name))
        return frame_refuse(frame, err);
    return api_check_callback(report(context, name, end + (end < name + frame->size)), err);
}

/* Only the answer to CELL_LIST has contexts before its FRAME_DONE. */
static int exchange(struct guest_request *request, struct cell_request cell,
                    dayfly_context_fn *report, void *context)
{
    struct frame frame;

    TRY(ask(request, cell, &frame));
    for (unsigned count = 0; frame.type != FRAME_DONE; count++) {
        if (!report || count == CONTEXTS_MAX)
            return frame_refuse(&frame, request->err);
        TRY(report_context(&frame, report, context, request->err));
        TRY(channel_receive(&request->channel, &frame, request->err));
    }
    return 0;
}

static int act(dayfly_sandbox *sandbox, enum cell_action action, const char *name,
               const char *directory)
{
    REQUEST(request, sandbox, FEATURE);
    struct cell_request cell = {{.action = action}, name, "", directory};

    return exchange(&request, cell, NULL, NULL) < 0 ? guest_request_fail(&request) : 0;
}

int dayfly_context_open(dayfly_sandbox *sandbox, const char *name, const char *cwd)
{
    if (cwd && cwd[0] != '/')
        return error_set(last_error(), EINVAL, "a context's directory must be an absolute path");
    return act(sandbox, CELL_OPEN, name, cwd);
}

int dayfly_context_interrupt(dayfly_sandbox *sandbox, const char *name)
{
    return act(sandbox, CELL_INTERRUPT, name, NULL);
}

int dayfly_context_remove(dayfly_sandbox *sandbox, const char *name)
{
    return act(sandbox, CELL_CLOSE, name, NULL);
}

int dayfly_context_list(dayfly_sandbox *sandbox, dayfly_context_fn *report, void *context)
{
    REQUEST(request, sandbox, FEATURE);
    struct cell_request cell = {{.action = CELL_LIST}, NULL, ""};

    return exchange(&request, cell, report, context) < 0 ? guest_request_fail(&request) : 0;
}
