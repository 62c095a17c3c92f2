#include "cli/attach.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/colours.h"
#include "cli/terminal.h"
#include "guest/protocol.h"

/* Once a signal has been forwarded, this process dies of it if a write of output blocks for this
 * long. A stalled reader therefore cannot keep the process alive. */
#define STALL_SECONDS 2

#define FILTERED_PIECE_SIZE (16 * KIB)

struct stream {
    int fd;
    const char *name;
    bool is_filtered;
    struct colours colours;
};

static struct stream streams[] = {{STDOUT_FILENO, "stdout"}, {STDERR_FILENO, "stderr"}};
static dayfly_command *volatile running;
static volatile sig_atomic_t forwarded, writing;
static int output_errno;

/* Returns 0, or an errno value. */
static int write_output(int fd, const void *data, size_t size)
{
    if (forwarded)
        alarm(STALL_SECONDS);
    writing = true;
    output_errno = io_write(fd, data, size) < 0 ? errno : 0;
    writing = false;
    return output_errno;
}

/* JSON cannot hold raw bytes, so each piece of output is printed as one line, in base64. */
static int write_as_json(const struct stream *stream, const uint8_t *data, size_t size)
{
    static char line[FRAME_MAX / 3 * 4 + 64];
    char *end = line + sprintf(line, "{\"stream\": \"%s\", \"base64\": \"", stream->name);

    text_base64(end, data, size);
    end = stpcpy(end + strlen(end), "\"}\n");
    return write_output(STDOUT_FILENO, line, (size_t)(end - line));
}

static int write_stream(struct stream *stream, const uint8_t *data, size_t size)
{
    char safe[FILTERED_PIECE_SIZE + COLOURS_SLACK];
    int failure = 0;

    if (wants_json)
        return write_as_json(stream, data, size);
    if (!stream->is_filtered)
        return write_output(stream->fd, data, size);
    for (size_t done = 0; done < size && !failure; done += FILTERED_PIECE_SIZE) {
        size_t piece = MIN(size - done, FILTERED_PIECE_SIZE);

        failure = write_output(stream->fd, safe,
                               colours_filter(&stream->colours, data + done, piece, safe));
    }
    return failure;
}

static void finish_streams(void)
{
    char last[COLOURS_SLACK];

    for (struct stream *one = streams; one < streams + ARRAY_LEN(streams) && !output_errno; one++) {
        size_t size = colours_finish(&one->colours, last);

        if (size > 0)
            write_output(one->fd, last, size);
    }
}

int attach_stdout(void *context, const void *data, size_t size)
{
    (void)context;
    return write_stream(&streams[0], data, size);
}

int attach_stderr(void *context, const void *data, size_t size)
{
    (void)context;
    return write_stream(&streams[1], data, size);
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
}

static void on_resize(int number)
{
    int saved = errno;
    struct winsize size = terminal_size();

    (void)number;
    if (running)
        dayfly_command_resize(running, size.ws_row, size.ws_col);
    errno = saved;
}

static void die_of(int number)
{
    terminal_restore();
    handle(number, SIG_DFL);
    raise(number);
}

static void on_alarm(int number)
{
    (void)number;
    if (writing)
        die_of(forwarded);
}

/* Forwards the first signal to the command. A guest can ignore that signal, so a second one ends
 * this process, which also ends the command. */
static void on_signal(int number)
{
    if (!running || number == SIGPIPE || forwarded) {
        die_of(number);
        return;
    }
    forwarded = number;
    dayfly_command_signal(running, number);
    handle(SIGALRM, on_alarm);
    alarm(STALL_SECONDS);
}

/* Installs the signal handlers. A signal that was ignored at startup, as under nohup, stays
 * ignored. */
static void take_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};

    for (size_t i = 0; i < ARRAY_LEN(numbers); i++) {
        struct sigaction before;

        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            handle(numbers[i], on_signal);
    }
}

void attach_open_streams(bool has_terminal)
{
    for (size_t i = 0; i < ARRAY_LEN(streams); i++)
        streams[i].is_filtered = !has_terminal && isatty(streams[i].fd);
    take_signals();
}

int attach_close_streams(int result)
{
    finish_streams();
    terminal_restore();
    if (result >= 0)
        return 0;
    if (output_errno)
        log_error("cannot write the command's output: %s", strerror(output_errno));
    else
        verb_report_failure();
    return -1;
}

int attach_command(dayfly_sandbox *sandbox, struct dayfly_exec_options *options,
                   struct dayfly_exec_result *result)
{
    bool terminal = options->flags & DAYFLY_EXEC_TERMINAL;

    options->on_stdout = attach_stdout;
    options->on_stderr = attach_stderr;
    if (terminal) {
        struct winsize size = terminal_size();

        options->rows = size.ws_row;
        options->columns = size.ws_col;
        handle(SIGWINCH, on_resize);
    }
    attach_open_streams(terminal);

    dayfly_command *command = running = dayfly_command_start(sandbox, options);
    if (!command)
        return attach_close_streams(-1);
    if (terminal && options->flags & DAYFLY_EXEC_INPUT_FD)
        terminal_make_raw();

    int outcome = dayfly_command_wait(command, result);
    running = NULL;
    dayfly_command_close(command);
    TRY(attach_close_streams(outcome));
    if (result->timed_out)
        log_error("the command ran out of time, and was killed");
    if (result->out_of_memory)
        log_error("the sandbox ran out of memory, and its kernel killed the command; "
                  "a sandbox gets more with --memory");
    return 0;
}

/* A shell breaks out of a loop on Ctrl-C only if its child died of the signal. */
int attach_finish(const struct dayfly_exec_result *result)
{
    if (forwarded == SIGINT && result->signal == SIGINT) {
        fflush(stdout);
        die_of(SIGINT);
    }
    return result->status;
}
