/* The verbs about started processes: ps, attach and signal. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/attach.h"
#include "cli/terminal.h"

#define ROW "%-7s  %-10s  %-8s  %-8s  %s\n"
#define DETACH_KEY 0x1d /* Ctrl-] */

static bool is_interactive, has_terminal, stops_early;
static uint64_t offset;

static json_t *describe(const struct dayfly_process *process)
{
    return json_pack(
        "{si so sb sb so si sb sb ss sI sI sI sI}", "pid", process->pid, "command",
        json_from_guest(process->command), "running", process->running, "tty", process->terminal,
        "exit_code", process->running ? json_null() : json_integer(process->status), "signal",
        process->signal, "timed_out", process->timed_out, "out_of_memory", process->out_of_memory,
        "started", brief_date(process->started).text, "duration_ms",
        (json_int_t)process->duration_ms, "cpu_used_ms", (json_int_t)process->cpu_used_ms,
        "output_start", (json_int_t)process->output_start, "output_end",
        (json_int_t)process->output_end);
}

static int list_one(void *context, const struct dayfly_process *process)
{
    struct brief pid, state = {"running"}, cpu;

    (void)context;
    if (wants_json)
        return listing_add_json(describe(process));
    text_format(pid.text, sizeof pid.text, "%d", process->pid);
    text_format(cpu.text, sizeof cpu.text, "%.2fs", (double)process->cpu_used_ms / 1000);
    if (!process->running)
        text_format(state.text, sizeof state.text, "exited %d", process->status);
    return listing_add_row(ROW, pid.text, state.text,
                           brief_seconds(process->duration_ms / 1000).text, cpu.text,
                           printable(process->command).text);
}

static int list(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    listing_begin(ROW, "PID", "STATE", "TIME", "CPU", "COMMAND");
    return sandbox ? listing_end(dayfly_process_list(sandbox, list_one, NULL)) : -1;
}

const struct verb verb_ps = {
    "ps",
    "ID",
    list,
    "List the processes that were started in a sandbox",
    "dayfly ps \"$id\"",
    "\"dayfly exec -d\" starts one. Those that have ended are listed with their status.",
    json_flags,
};

static int parse_pid(const char *text)
{
    uint64_t pid;

    if (!text_to_number(text, INT32_MAX, &pid) || pid == 0)
        return verb_refuse("\"%s\" is no process id", text);
    return (int)pid;
}

/* Passes this process's input and its window's size on, from a thread of its own. */
struct keyboard {
    dayfly_sandbox *sandbox;
    int pid;
    int resizes; /* a signalfd, or -1 */
    bool is_typed;
    char data[16 * KIB];
};

static void pass_size(const struct keyboard *keyboard)
{
    struct winsize size = terminal_size();

    if (size.ws_row > 0)
        dayfly_process_resize(keyboard->sandbox, keyboard->pid, size.ws_row, size.ws_col);
}

static int64_t next_keys(void *context, const void **data)
{
    struct keyboard *keyboard = context;
    struct pollfd waits[] = {{is_interactive ? STDIN_FILENO : -1, POLLIN},
                             {keyboard->resizes, POLLIN}};
    struct signalfd_siginfo resize;

    while (poll(waits, ARRAY_LEN(waits), -1) < 0 || !waits[0].revents) {
        if (waits[1].revents && read(keyboard->resizes, &resize, sizeof resize) > 0)
            pass_size(keyboard);
    }

    ssize_t size = read(STDIN_FILENO, keyboard->data, sizeof keyboard->data);
    if (has_terminal && keyboard->is_typed && size == 1 && keyboard->data[0] == DETACH_KEY) {
        terminal_restore();
        _exit(EXIT_SUCCESS);
    }
    *data = keyboard->data;
    /* A terminal that has hung up reads as empty, but must not close the process's stdin. */
    return size == 0 && waits[0].revents & POLLHUP && keyboard->is_typed ? -1 : size;
}

static void *pass_keys(void *keyboard)
{
    const struct keyboard *own = keyboard;

    if (dayfly_process_write(own->sandbox, own->pid, next_keys, keyboard, DAYFLY_STDIN_CLOSE) < 0 &&
        dayfly_error_code() != ECANCELED && dayfly_error_code() != ENOENT)
        verb_report_failure();
    return NULL;
}

static int start_keyboard(struct keyboard *keyboard)
{
    pthread_t thread;

    keyboard->is_typed = isatty(STDIN_FILENO);
    if (has_terminal) {
        keyboard->resizes = io_catch_signals((const int[]){SIGWINCH, 0});
        pass_size(keyboard);
    }
    if (has_terminal && is_interactive)
        terminal_make_raw();
    errno = pthread_create(&thread, NULL, pass_keys, keyboard);
    return errno ? error_errno(last_error(), "cannot read the input") : 0;
}

static int print_output(void *context, const struct dayfly_output *output)
{
    if (output->dropped > 0)
        log_warning("%" PRIu64 " bytes of output are no longer kept", output->dropped);
    if (output->size == 0)
        return 0;
    return (output->is_stderr ? attach_stderr : attach_stdout)(context, output->data, output->size);
}

static int keep_status(void *status, const struct dayfly_process *process)
{
    *(int *)status = process->running ? EXIT_SUCCESS : process->status;
    return 0;
}

/* The handle is not closed, because the keyboard's thread uses it until this process exits. */
static int attach(char **operands)
{
    static struct keyboard keyboard = {.resizes = -1};
    int status = EXIT_SUCCESS;
    struct dayfly_read_options options = {sizeof options, stops_early ? 0 : DAYFLY_READ_FOLLOW,
                                          offset,         print_output,
                                          keep_status,    &status};

    if (stops_early && is_interactive)
        return verb_refuse("--no-follow excludes -i");
    TRY(keyboard.pid = parse_pid(operands[1]));
    if (!(keyboard.sandbox = dayfly_open_for_use(operands[0])))
        return -1;
    attach_open_streams(has_terminal);

    int result = is_interactive || has_terminal ? start_keyboard(&keyboard) : 0;
    if (result == 0)
        result = dayfly_process_read(keyboard.sandbox, keyboard.pid, &options);
    return attach_close_streams(result) < 0 ? EXIT_DAYFLY : status;
}

const struct verb verb_attach = {
    "attach",
    "ID PID",
    attach,
    "Print a started process's output, follow it, and exit with its status",
    "dayfly attach \"$id\" \"$(dayfly exec -d \"$id\" -- make)\"",
    "Ctrl-C ends only this command, and leaves the process running. With -it, Ctrl-] does that.\n"
    "With -i, the end of the input closes the process's stdin.",
    (const struct flag[]){
        {"interactive", FLAG_SWITCH, &is_interactive, NULL, "pass stdin on", 'i'},
        {"tty", FLAG_SWITCH, &has_terminal, NULL, "let the process's terminal control this one",
         't'},
        {"offset", FLAG_NUMBER, &offset, "N", "skip the first N bytes of its output",
         .number = INT64_MAX},
        {"no-follow", FLAG_SWITCH, &stops_early, NULL, "print only what it has written so far"},
        {0},
    },
};

static int send_signal(char **operands)
{
    int pid = parse_pid(operands[1]), number = SIGTERM;

    TRY(pid);
    if (operands[2] && !text_to_signal(operands[2], &number))
        return verb_refuse("there is no signal \"%s\"", operands[2]);

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    return sandbox ? dayfly_process_signal(sandbox, pid, number) : -1;
}

const struct verb verb_signal = {
    "signal",
    "ID PID [SIGNAL]",
    send_signal,
    "Send a signal to a started process",
    "dayfly signal \"$id\" 57 INT",
    "SIGNAL is a name or a number, and by default TERM. KILL also ends all that it has started.",
};
