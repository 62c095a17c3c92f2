#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "sandbox/agent.h"
#include "sandbox/old_agent.h"
#include "sandbox/shell.h"

/* The limit on the total size of the arguments and variables, counting each one's NUL and pointer.
 * Linux accepts 2 MiB, and the difference is left for the template's and the agent's variables. */
#define EXEC_TOTAL_MAX (1920 * KIB)
#define USE_A_FILE "; pass the data in a file or on stdin"

/* The most output that is accepted after a timeout. */
#define GRACE_BYTES (8 * MIB)

#define LEAVES_RUNNING (DAYFLY_EXEC_DETACH | DAYFLY_EXEC_START)

/* A detached command sends at most two frames: if it cannot be executed, a line of stderr and its
 * exit status. */
#define DETACHED_FRAMES_MAX 2

/* A request to signal or resize, which a signal handler or another thread sends through a pipe. */
struct control {
    uint32_t type;
    union {
        uint32_t signal;
        struct window window;
    };
};

struct dayfly_command {
    dayfly_sandbox *sandbox;
    struct dayfly_exec_options options;
    struct shell_words words; /* the options' arguments, if they came as a line */
    struct channel channel;
    int controls[2];
    int64_t started, deadline, last_heard;
    uint64_t frames, late_bytes;
    bool wants_input; /* until the input has ended or the guest has stopped listening */
    uint64_t credit;
    bool was_refused; /* the agent's first frame was a failure */
};

static int add_strings(FILE *stream, const char *const *strings, uint32_t *count)
{
    for (; strings && *strings; strings++, ++*count) {
        if (fwrite(*strings, strlen(*strings) + 1, 1, stream) != 1)
            return -1;
    }
    return 0;
}

static int check_sizes(const struct dayfly_exec_options *options, struct error *err)
{
    size_t total = 0;

    for (size_t i = 0; options->argv[i]; i++) {
        size_t length = strlen(options->argv[i]);

        if (length > DAYFLY_ARGUMENT_MAX)
            return error_set(err, E2BIG,
                             "argument %zu has %zu bytes, and Linux takes at most %d" USE_A_FILE, i,
                             length, DAYFLY_ARGUMENT_MAX);
        total += length + 1 + sizeof(char *);
    }
    for (const char *const *variable = options->env; variable && *variable; variable++) {
        size_t length = strlen(*variable);

        if (length > DAYFLY_ARGUMENT_MAX)
            return error_set(err, E2BIG,
                             "the variable %.*s has %zu bytes with its name, and Linux takes at "
                             "most %d" USE_A_FILE,
                             (int)MIN(strcspn(*variable, "="), 64), *variable, length,
                             DAYFLY_ARGUMENT_MAX);
        total += length + 1 + sizeof(char *);
    }
    if (total > EXEC_TOTAL_MAX)
        return error_set(
            err, E2BIG,
            "the command and its variables take %zu KiB, and the limit is %d" USE_A_FILE,
            (size_t)howmany(total, KIB), (int)(EXEC_TOTAL_MAX / KIB));
    return 0;
}

static int check_options(const struct dayfly_exec_options *options, struct error *err)
{
    uint64_t interactive = DAYFLY_EXEC_INPUT_FD | DAYFLY_EXEC_TERMINAL;

    TRY(api_check_flags(options->flags, interactive | LEAVES_RUNNING | DAYFLY_EXEC_FOLLOW, err));
    if (options->flags & DAYFLY_EXEC_FOLLOW && !(options->flags & LEAVES_RUNNING))
        return error_set(err, EINVAL, "only a started process can be followed");
    if (!options->line && (!options->argv || !options->argv[0]))
        return error_set(err, EINVAL, "no command was given");
    if (options->line && options->argv)
        return error_set(err, EINVAL, "a command is either a line or a list of arguments");
    if (options->shell && !options->line)
        return error_set(err, EINVAL, "a named shell takes one command line, and no list of words");
    if (options->shell && options->flags & LEAVES_RUNNING)
        return error_set(err, EINVAL,
                         "a named shell cannot detach a line, but waits for it; end it with \"&\"");
    if (options->flags & DAYFLY_EXEC_START &&
        (options->flags & DAYFLY_EXEC_INPUT_FD || options->input_size))
        return error_set(err, EINVAL, "a started process gets its input once it has started");
    if (options->flags & DAYFLY_EXEC_DETACH &&
        (options->flags & interactive || options->input_size))
        return error_set(err, EINVAL, "a detached command has no input and no terminal");
    if (options->flags & DAYFLY_EXEC_INPUT_FD && (options->input_size || options->input_fd < 0))
        return error_set(err, EINVAL, "the input is either a buffer or a valid descriptor");
    return api_check_variables(options->env, "variable", err);
}

/* A named shell sets the directory and the variables itself, once it has loaded its own. */
static int expand_line(dayfly_command *command, struct error *err)
{
    struct dayfly_exec_options *options = &command->options;

    TRY(shell_compose(&command->words, options, err));
    options->argv = command->words.each;
    if (options->shell) {
        options->cwd = NULL;
        options->env = NULL;
    }
    return 0;
}

static int send_request(dayfly_command *command, struct error *err)
{
    const struct dayfly_exec_options *options = &command->options;
    const char *setting[] = {options->cwd ?: "", options->user ?: "", NULL};
    struct exec request = {
        .timeout_ms = options->timeout_ms,
        .flags = (command->wants_input ? EXEC_INPUT : 0) |
                 (options->flags & DAYFLY_EXEC_TERMINAL ? EXEC_TERMINAL : 0) |
                 (options->flags & DAYFLY_EXEC_DETACH ? EXEC_DETACH : 0) |
                 (options->flags & DAYFLY_EXEC_FOLLOW ? EXEC_FOLLOW : 0) |
                 (options->flags & DAYFLY_EXEC_START ? EXEC_DETACH | EXEC_KEEP | EXEC_INPUT : 0),
        .window = {options->rows ?: 24, options->columns ?: 80},
    };
    AUTO_FREE char *strings = NULL;
    size_t size = 0;
    uint32_t others = 0;

    FILE *stream = open_memstream(&strings, &size);
    if (!stream)
        return error_errno(err, "cannot compose the request");

    bool failed = add_strings(stream, setting, &others) < 0 ||
                  add_strings(stream, options->argv, &request.argument_count) < 0 ||
                  add_strings(stream, options->env, &others) < 0;
    if (fclose(stream) != 0 || failed)
        return error_errno(err, "cannot compose the request");
    if (size > FRAME_EXEC_MAX - sizeof request)
        return error_set(err, E2BIG, "the arguments and variables pass %d MiB",
                         (int)(FRAME_EXEC_MAX / MIB));

    TRY(agent_connect(command->sandbox, &command->channel, FULL_DISK_WAIT, err));
    return channel_send(&command->channel, FRAME_EXEC, &request, sizeof request, strings, size,
                        err);
}

static int start(dayfly_command *command, const struct dayfly_exec_options *given,
                 struct error *err)
{
    const struct dayfly_exec_options *options = &command->options;

    TRY(api_read_options(&command->options, sizeof command->options, given, err));
    TRY(check_options(options, err));
    TRY(options->line ? expand_line(command, err) : 0);
    TRY(check_sizes(options, err));
    if (pipe2(command->controls, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "cannot make a pipe");
    command->wants_input = options->flags & DAYFLY_EXEC_INPUT_FD || options->input_size > 0;
    command->credit = INPUT_WINDOW;
    command->started = clock_now();
    TRY(send_request(command, err));

    command->deadline = options->timeout_ms ? deadline_in_ms(options->timeout_ms) : NEVER;
    return 0;
}

dayfly_command *dayfly_command_start(dayfly_sandbox *sandbox,
                                     const struct dayfly_exec_options *options)
{
    dayfly_command *command = malloc(sizeof *command);
    struct error *err = last_error();

    if (!command) {
        error_record_errno(err, "cannot run the command");
        return NULL;
    }
    *command = (dayfly_command){sandbox, .channel = CHANNEL_INIT, .controls = {-1, -1}};
    if (start(command, options, err) == 0)
        return command;
    dayfly_command_close(command);
    agent_explain(sandbox, err);
    error_record_context(err, "cannot run the command");
    return NULL;
}

/* The agent closes the connection when the command ends. That is not an error, because its last
 * frames can still be read. */
static int send_unless_closed(dayfly_command *command, enum frame_type type, const void *data,
                              size_t size, struct error *err)
{
    if (channel_send(&command->channel, type, data, size, NULL, 0, err) == 0)
        return 0;
    command->wants_input = false;
    return err->code == ECONNRESET ? 0 : -1;
}

static int send_input(dayfly_command *command, struct error *err)
{
    struct dayfly_exec_options *options = &command->options;
    size_t size = MIN(command->credit, FRAME_MAX);
    const void *data = options->input;

    if (options->flags & DAYFLY_EXEC_INPUT_FD) {
        ssize_t count = read(options->input_fd, command->channel.buffer, size);

        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        /* EIO and EBADF count as the end of the input: the terminal is gone, or nohup is in use. */
        if (count < 0 && errno != EIO && errno != EBADF)
            return error_errno(err, "cannot read the command's input");
        data = command->channel.buffer;
        size = (size_t)MAX(count, 0);
    } else {
        size = MIN(size, options->input_size);
        options->input = (const char *)options->input + size;
        options->input_size -= size;
    }
    command->credit -= size;
    command->wants_input = size > 0;
    return send_unless_closed(command, size ? FRAME_INPUT : FRAME_INPUT_END, data, size, err);
}

static int send_control(dayfly_command *command, struct error *err)
{
    struct control control;

    if (read(command->controls[0], &control, sizeof control) != sizeof control)
        return 0;
    return send_unless_closed(command, control.type, &control.signal, sizeof control.signal, err);
}

/* Passes output to the caller. Time that the callback spends after the timeout does not count
 * against the guest's grace period. */
static int deliver(dayfly_command *command, const struct frame *frame, struct error *err)
{
    const struct dayfly_exec_options *options = &command->options;
    dayfly_data_fn *take = frame->type == FRAME_STDOUT ? options->on_stdout : options->on_stderr;
    int64_t late_from = MAX(clock_now(), command->deadline);

    if (take && frame->size > 0)
        TRY(api_check_callback(take(options->context, frame->data, frame->size), err));
    command->last_heard = clock_now();
    if (command->last_heard > late_from) {
        command->channel.deadline += command->last_heard - late_from;
        command->late_bytes += frame->size;
    }
    if (command->late_bytes > GRACE_BYTES)
        command->channel.deadline = 0;
    return 0;
}

/* Returns 1 unless the process is followed. */
static int take_pid(const struct dayfly_exec_options *options, struct frame *frame,
                    struct dayfly_exec_result *result, struct error *err)
{
    uint32_t number;

    TRY(frame_take(frame, &number, sizeof number, err));
    result->pid = (int)(number & INT32_MAX);
    if (!(options->flags & DAYFLY_EXEC_FOLLOW))
        return 1;
    return api_check_callback(options->on_start && options->on_start(options->context, result->pid),
                              err);
}

/* Handles one frame from the agent. Returns 1 once it has filled in `result`. */
static int take_frame(dayfly_command *command, struct dayfly_exec_result *result, struct error *err)
{
    struct frame frame = {0};
    struct exit exit;
    uint32_t number;

    if (channel_receive(&command->channel, &frame, err) < 0) {
        command->was_refused = frame.type == FRAME_FAILED && command->frames == 0;
        return -1;
    }
    command->last_heard = clock_now();
    if (++command->frames > DETACHED_FRAMES_MAX && command->options.flags & LEAVES_RUNNING &&
        !result->pid)
        return frame_refuse(&frame, err);
    if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR)
        return deliver(command, &frame, err);
    if (frame.type == FRAME_CREDIT) {
        TRY(frame_take(&frame, &number, sizeof number, err));
        command->credit = MIN(command->credit + number, INPUT_WINDOW);
        return 0;
    }
    if (frame.type == FRAME_DETACHED && command->options.flags & LEAVES_RUNNING && !result->pid)
        return take_pid(&command->options, &frame, result, err);
    if (frame.type != FRAME_EXIT)
        return frame_refuse(&frame, err);
    TRY(frame_take(&frame, &exit, sizeof exit, err));
    result->status = exit.status;
    result->signal = exit.signal;
    result->timed_out = exit.timed_out != 0;
    result->out_of_memory = exit.out_of_memory != 0;
    return 1;
}

static int pump(dayfly_command *command, struct dayfly_exec_result *result, struct error *err)
{
    const struct dayfly_exec_options *options = &command->options;
    struct channel *channel = &command->channel;
    bool may_send = command->wants_input && command->credit > 0;
    bool from_buffer = may_send && !(options->flags & DAYFLY_EXEC_INPUT_FD);
    int64_t wedged = command->last_heard + AGENT_TIMEOUT_MS * NS_PER_MS;
    struct pollfd waits[] = {
        {channel->fd, POLLIN},
        {command->controls[0], POLLIN},
        {may_send && !from_buffer ? options->input_fd : -1, POLLIN},
    };

    if (poll(waits, ARRAY_LEN(waits),
             from_buffer ? 0 : deadline_to_timeout(MIN(wedged, channel->deadline))) < 0)
        return errno == EINTR ? 0 : error_errno(err, "cannot wait");
    if (waits[1].revents)
        TRY(send_control(command, err));
    if (command->wants_input && (from_buffer || waits[2].revents))
        TRY(send_input(command, err));
    if (waits[0].revents || clock_now() >= channel->deadline)
        return take_frame(command, result, err);
    if (clock_now() < wedged)
        return 0;

    /* A guest that was paused a moment ago gets time for its next heartbeat. */
    if (!channel->keep_waiting(channel->context) &&
        io_wait(channel->fd, POLLIN, deadline_in_ms(HEARTBEAT_MS)) < 0)
        return error_set(err, ETIMEDOUT, "the guest does not answer");
    command->last_heard = clock_now();
    return 0;
}

/* Only a refusal from the agent shows that the command did not start. */
static int explain_failure(dayfly_command *command, struct error *err)
{
    agent_explain(command->sandbox, err);
    if (command->was_refused && err->code == ENOTSUP &&
        command->options.flags & (DAYFLY_EXEC_START | DAYFLY_EXEC_FOLLOW))
        return old_agent_refuse("a started process");
    if (command->was_refused)
        return error_wrap(err, "cannot run the command");
    if (sandbox_was_hibernated(command->sandbox, err))
        error_record_hint(err, "do not run it again: it goes on, detached, after a wake");
    return error_wrap(err, "the command had started, and was cut off");
}

int dayfly_command_wait(dayfly_command *command, struct dayfly_exec_result *result)
{
    struct error *err = last_error();
    struct dayfly_exec_result ours = {result ? result->size : sizeof ours};
    int state = 0;

    if (ours.size < sizeof ours.size || command->channel.fd < 0)
        return error_set(err, EINVAL, "the result has no size, or the command was waited for");

    /* If the caller starts waiting after the timeout, it still gets the result of a command that
     * ended in time. */
    command->last_heard = clock_now();
    if (command->deadline != NEVER)
        command->channel.deadline =
            MAX(command->deadline, command->last_heard) + AGENT_GRACE_MS * NS_PER_MS;
    while (state == 0)
        state = pump(command, &ours, err);
    ours.timed_out |= state < 0 && clock_now() >= command->channel.deadline;
    channel_close(&command->channel);

    if (state < 0 && !ours.timed_out)
        return explain_failure(command, err);
    if (ours.timed_out)
        ours.status = STATUS_TIMED_OUT;
    ours.duration_us = (uint64_t)(clock_now() - command->started) / 1000;
    api_write_result(result, &ours, sizeof ours);
    return 0;
}

static void queue_control(dayfly_command *command, struct control control)
{
    int saved = errno;

    if (write(command->controls[1], &control, sizeof control) < 0)
        errno = saved;
}

void dayfly_command_signal(dayfly_command *command, int signal)
{
    queue_control(command, (struct control){FRAME_SIGNAL, .signal = (uint32_t)signal});
}

void dayfly_command_resize(dayfly_command *command, uint16_t rows, uint16_t columns)
{
    queue_control(command, (struct control){FRAME_RESIZE, .window = {rows, columns}});
}

void dayfly_command_close(dayfly_command *command)
{
    if (!command)
        return;
    channel_close(&command->channel);
    fd_close(&command->controls[0]);
    fd_close(&command->controls[1]);
    shell_words_free(&command->words);
    free(command);
}

int dayfly_exec(dayfly_sandbox *sandbox, const struct dayfly_exec_options *options,
                struct dayfly_exec_result *result)
{
    TRY(api_check_result(result, last_error()));

    dayfly_command *command = dayfly_command_start(sandbox, options);
    int outcome = command ? dayfly_command_wait(command, result) : -1;

    dayfly_command_close(command);
    return outcome;
}
