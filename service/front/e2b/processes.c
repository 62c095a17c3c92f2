/* E2B's process service. Each of its commands is a started process, so it outlasts its stream. */
#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "service/front/e2b/connect.h"
#include "service/front/e2b/handlers.h"

#define KEEPALIVE "\0\0\0\0\032{\"event\":{\"keepalive\":{}}}"

static const struct filler keepalive = {HTTP_STATUS_OK, TYPE_CONNECT, KEEPALIVE,
                                        sizeof KEEPALIVE - 1};

/* The fields of all the requests in this file. */
struct asked {
    const char *program, *directory, *input;
    json_t *arguments, *variables;
    uint64_t pid, rows, columns, has_stdin;
    unsigned signal;
};

#define IN_ASKED(member) offsetof(struct asked, member)

static const struct field selector_fields[] = {
    {"pid", FIELD_NUMBER, IN_ASKED(pid), false, 1, INT32_MAX},
    {"tag", FIELD_LEFT_OUT, .feature = "tags for processes"},
    {0},
};

static const struct field terminal_fields[] = {
    {"size", FIELD_NESTED,
     .fields = FIELDS({"rows", FIELD_NUMBER, IN_ASKED(rows), .max = UINT16_MAX},
                      {"cols", FIELD_NUMBER, IN_ASKED(columns), .max = UINT16_MAX})},
    {0},
};

static const struct field input_fields[] = {
    {"stdin", FIELD_STRING, IN_ASKED(input), .max = CONNECT_MESSAGE_MAX},
    {"pty", FIELD_STRING, IN_ASKED(input), .max = CONNECT_MESSAGE_MAX},
    {0},
};

/* clang-format off */
#define SELECTOR_FIELD {"process", FIELD_NESTED, .required = true, .fields = selector_fields}
#define TERMINAL_FIELD {"pty", FIELD_NESTED, .fields = terminal_fields}
#define INPUT_FIELD {"input", FIELD_NESTED, .required = true, .fields = input_fields}
/* clang-format on */

static const struct field start_fields[] = {
    {"process", FIELD_NESTED, .required = true,
     .fields = FIELDS({"cmd", FIELD_STRING, IN_ASKED(program), true, 1, PATH_MAX - 1},
                      {"args", FIELD_STRINGS, IN_ASKED(arguments), .max = JSON_VALUES_MAX},
                      {"envs", FIELD_OBJECT, IN_ASKED(variables)},
                      {"cwd", FIELD_STRING, IN_ASKED(directory), .max = PATH_MAX - 1})},
    TERMINAL_FIELD,
    SWITCH_FIELD("stdin", IN_ASKED(has_stdin)),
    {"tag", FIELD_LEFT_OUT, .feature = "tags for processes"},
    {0},
};

static json_t *about(const struct asked *asked)
{
    return json_pack("{sI}", "pid", (json_int_t)asked->pid);
}

static int send_event(struct e2b_call *call, const char *kind, json_t *event)
{
    return e2b_send_message(call, json_pack("{s{so}}", "event", kind, event));
}

static int send_start(struct e2b_call *call, json_t *process)
{
    TRY(send_event(call, "start", json_pack("{sO}", "pid", json_object_get(process, "pid"))));
    e2b_keep_alive(call, &keepalive);
    return 0;
}

static int send_output(struct e2b_call *call, bool is_terminal, bool is_stderr, json_t *bytes)
{
    return send_event(call, "data",
                      json_pack("{so}",
                                is_terminal ? "pty"
                                : is_stderr ? "stderr"
                                            : "stdout",
                                bytes));
}

/* As on E2B, a process that a signal has ended has the exit code -1. */
static int send_end(struct e2b_call *call, json_t *process)
{
    int signal = (int)json_get_integer(process, "signal");
    int code = signal ? -1 : (int)json_get_integer(process, "exit_code");
    char status[64];

    if (json_get_bool(process, "timed_out"))
        return error_set(call->err, E2B_TIMED_OUT, "the command has timed out, and was killed");
    if (signal)
        text_format(status, sizeof status, "signal: %s%s", sigdescr_np(signal) ?: "unknown",
                    json_get_bool(process, "out_of_memory") ? ", for lack of memory" : "");
    else
        text_format(status, sizeof status, "exit status %d", code);
    call->exchange->is_ending = true;
    TRY(send_event(call, "end",
                   json_pack("{si sb ss ss*}", "exitCode", code, "exited", !signal, "status",
                             status, "error", code ? status : NULL)));
    return e2b_end_messages(call, json_object());
}

/* The timeout of the call that starts a process is also the process's own. */
static int add_timeout(struct e2b_call *call, json_t *body)
{
    const char *text = message_header(&call->exchange->request, "Connect-Timeout-Ms");
    uint64_t ms = 0;

    if (text && !text_to_number(text, INT64_MAX, &ms))
        return error_set(call->err, FAULT_INVALID, "Connect-Timeout-Ms must be a number");
    return json_object_set_new(body, "timeout_seconds",
                               json_real(MIN((double)ms / 1000, SECONDS_MAX)));
}

/* E2B's "base" has no directory of its own, so a command of another user starts at that user's
 * home. Such a sandbox is one of `agent` whose own user is E2B's. Sets `*directory` in that case.
 */
static int choose_directory(struct e2b_call *call, const char **directory)
{
    if (!call->user || strcmp(call->user, E2B_USER) == 0)
        return 0;

    AUTO_JSON *sandbox = e2b_ask(call, OP_INSPECT, json_object());
    TRY(sandbox ? 0 : -1);
    if (strcmp(e2b_show_template(json_get_string(sandbox, "template") ?: ""), "base") != 0)
        return 0;

    AUTO_JSON *own = e2b_ask(call, OP_FIND_HOME, json_object());
    TRY(own ? 0 : -1);
    if (strcmp(json_get_string(own, "home") ?: "", "/home/" E2B_USER) == 0)
        *directory = "~";
    return 0;
}

static json_t *compose_start(struct e2b_call *call, const struct asked *asked, bool is_terminal)
{
    const char *given = asked->directory ?: "";
    char directory[PATH_MAX];

    if ((!given[0] && choose_directory(call, &given) < 0) ||
        (given[0] && e2b_resolve(call, given, directory) < 0))
        return NULL;

    AUTO_JSON *body =
        json_pack("{s[s] sO* ss* ss* sb sb}", "argv", asked->program, "env", asked->variables,
                  "cwd", given[0] ? directory : NULL, "user", call->user, "tty", is_terminal,
                  "stdin", is_terminal || asked->has_stdin != SWITCH_OFF);
    json_array_extend(json_object_get(body, "argv"), asked->arguments);
    if (asked->rows)
        json_set_number(body, "rows", asked->rows);
    if (asked->columns)
        json_set_number(body, "columns", asked->columns);
    return add_timeout(call, body) < 0 ? NULL : json_incref(body);
}

static int refuse_start(struct e2b_call *call, const char *line)
{
    return error_set(call->err, FAULT_INVALID, "cannot start %.*s", (int)strcspn(line, "\n"), line);
}

/* A process that cannot start sends the reason in place of its pid. A missing directory or user is
 * a mistake in the request. */
static int await_start(struct e2b_call *call)
{
    const struct link *link = &call->exchange->link;

    do {
        if (e2b_await(call) == 0)
            continue;
        if (call->err->code == FAULT_NOT_FOUND)
            call->err->code = FAULT_INVALID;
        return -1;
    } while (link->kind == LINK_DATA);
    if (link->kind != LINK_ITEM)
        return refuse_start(call, text_after(link->data, "dayfly: ") ?: "the process");

    AUTO_JSON *process = e2b_parse_frame(call);
    return send_start(call, process);
}

int e2b_start_process(struct e2b_call *call)
{
    bool is_terminal = json_is_object(json_object_get(call->message, "pty"));
    const struct link *link = &call->exchange->link;
    struct asked asked = {0};

    TRY(e2b_read_message(call, start_fields, &asked));

    json_t *body = compose_start(call, &asked, is_terminal);
    TRY(body ? e2b_begin(call, OP_FOLLOW_PROCESS, body) : -1);
    TRY(await_start(call));
    for (;;) {
        TRY(e2b_await(call));
        if (link->kind == LINK_END)
            break;
        TRY(send_output(call, is_terminal, link->kind == LINK_STDERR,
                        connect_encode_bytes(link->data, link->size)));
    }

    AUTO_JSON *result = e2b_parse_frame(call);
    return result ? send_end(call, result) : -1;
}

static int send_piece(struct e2b_call *call, bool is_terminal)
{
    AUTO_JSON *piece = e2b_parse_frame(call);
    json_t *text = json_object_get(piece, "chunk");

    TRY(piece ? 0 : -1);
    if (json_get_integer(piece, "dropped") > 0)
        return error_set(
            call->err, E2B_OUTPUT_LOST,
            "%lld bytes of output were lost, because they came faster than they were read",
            json_get_integer(piece, "dropped"));
    return send_output(
        call, is_terminal, strcmp(json_get_string(piece, "stream") ?: "", "stderr") == 0,
        json_incref(json_object_get(piece, "base64"))
            ?: connect_encode_bytes(json_string_value(text), json_string_length(text)));
}

/* As on E2B, the stream has only the output from now on. */
int e2b_connect_process(struct e2b_call *call)
{
    struct asked asked = {0};

    TRY(e2b_read_message(call, FIELDS(SELECTOR_FIELD), &asked));

    AUTO_JSON *process = e2b_ask(call, OP_INSPECT_PROCESS, about(&asked));
    TRY(process ? 0 : -1);
    TRY(e2b_begin(call, OP_READ_PROCESS,
                  json_pack("{sI ss sI}", "pid", (json_int_t)asked.pid, "follow", "true", "offset",
                            json_get_integer(process, "output_end"))));
    TRY(send_start(call, process));
    for (;;) {
        TRY(e2b_await(call));
        if (call->exchange->link.kind == LINK_END)
            break;
        TRY(send_piece(call, json_get_bool(process, "tty")));
    }

    AUTO_JSON *result = e2b_parse_frame(call);
    return result ? send_end(call, json_object_get(result, "process")) : -1;
}

static json_t *describe_process(json_t *process)
{
    json_t *arguments = json_copy(json_object_get(process, "argv"));
    json_t *program = json_incref(json_array_get(arguments, 0));

    json_array_remove(arguments, 0);
    return json_pack("{sO s{so* so*}}", "pid", json_object_get(process, "pid"), "config", "cmd",
                     program, "args", arguments);
}

int e2b_list_processes(struct e2b_call *call)
{
    json_t *process;
    size_t index;

    TRY(e2b_read_message(call, NO_FIELDS, NULL));

    AUTO_JSON *listed = e2b_ask(call, OP_LIST_PROCESSES, json_object());
    if (!listed)
        return -1;

    json_t *running = json_array();
    json_array_foreach (json_object_get(listed, "items"), index, process) {
        if (json_get_bool(process, "running"))
            json_array_append_new(running, describe_process(process));
    }
    return e2b_respond(call, HTTP_STATUS_OK, json_pack("{so}", "processes", running));
}

int e2b_update_process(struct e2b_call *call)
{
    struct asked asked = {0};

    TRY(e2b_read_message(call, FIELDS(SELECTOR_FIELD, TERMINAL_FIELD), &asked));
    TRY(e2b_tell(call, OP_RESIZE_PROCESS,
                 json_pack("{sI sI sI}", "pid", (json_int_t)asked.pid, "rows",
                           (json_int_t)asked.rows, "columns", (json_int_t)asked.columns)));
    return e2b_respond(call, HTTP_STATUS_OK, json_object());
}

/* E2B forgets a process once it has ended. */
static int check_running(struct e2b_call *call, const struct asked *asked)
{
    AUTO_JSON *process = e2b_ask(call, OP_INSPECT_PROCESS, about(asked));

    if (process && !json_get_bool(process, "running"))
        return error_set(call->err, FAULT_NOT_FOUND, "process %u has ended", (unsigned)asked->pid);
    return process ? 0 : -1;
}

int e2b_send_signal(struct e2b_call *call)
{
    static const char *const names[] = {"SIGNAL_SIGTERM", "SIGNAL_SIGKILL", NULL};
    struct asked asked = {0};

    TRY(e2b_read_message(
        call,
        FIELDS(SELECTOR_FIELD, {"signal", FIELD_CHOICE, IN_ASKED(signal), true, .choices = names}),
        &asked));
    TRY(check_running(call, &asked));
    TRY(e2b_tell(call, OP_SIGNAL_PROCESS,
                 json_pack("{sI ss}", "pid", (json_int_t)asked.pid, "signal",
                           names[asked.signal] + strlen("SIGNAL_"))));
    return e2b_respond(call, HTTP_STATUS_OK, json_object());
}

/* Returns 0 if the worker has stopped reading. */
static int pass_input(struct e2b_call *call, const struct asked *asked)
{
    AUTO(blob_free) struct blob bytes = {0};

    TRY(connect_decode_bytes(asked->input ?: "", &bytes, call->err));
    return bytes.size == 0 || e2b_send_piece(call, bytes.data, bytes.size);
}

static int finish_input(struct e2b_call *call, const struct asked *asked)
{
    e2b_send_piece(call, "", 0);

    AUTO_JSON *result = e2b_finish(call);
    if (result || call->err->code != FAULT_CONFLICT)
        return result ? 0 : -1;

    struct error cause = *call->err;
    TRY(check_running(call, asked));
    *call->err = cause;
    return -1;
}

int e2b_send_input(struct e2b_call *call)
{
    struct asked asked = {0};

    TRY(e2b_read_message(call, FIELDS(SELECTOR_FIELD, INPUT_FIELD), &asked));
    TRY(e2b_begin(call, OP_WRITE_PROCESS, about(&asked)));
    TRY(pass_input(call, &asked));
    TRY(finish_input(call, &asked));
    return e2b_respond(call, HTTP_STATUS_OK, json_object());
}

/* Returns 0 at the end of the stream, or once the worker has stopped reading. */
static int pass_next_input(struct e2b_call *call)
{
    AUTO_JSON *message = NULL;
    struct asked asked = {0};
    int count = connect_read_message(&call->body, &message, call->err);

    if (count <= 0)
        return count;
    TRY(json_read_fields(message,
                         FIELDS({"data", FIELD_NESTED, .fields = FIELDS(INPUT_FIELD)},
                                {"keepalive", FIELD_NESTED, .fields = NO_FIELDS}),
                         &asked, call->err));
    return pass_input(call, &asked);
}

int e2b_stream_input(struct e2b_call *call)
{
    struct asked asked = {0};
    int state;

    TRY(e2b_read_message(
        call, FIELDS({"start", FIELD_NESTED, .required = true, .fields = FIELDS(SELECTOR_FIELD)}),
        &asked));
    TRY(e2b_begin(call, OP_WRITE_PROCESS, about(&asked)));
    call->exchange->request.silence_ms = TYPING_SILENCE_MS;
    while ((state = pass_next_input(call)) > 0)
        continue;
    TRY(state < 0 ? -1 : finish_input(call, &asked));
    TRY(e2b_send_message(call, json_object()));
    return e2b_end_messages(call, json_object());
}

int e2b_close_stdin(struct e2b_call *call)
{
    struct asked asked = {0};

    TRY(e2b_read_message(call, FIELDS(SELECTOR_FIELD), &asked));
    TRY(e2b_begin(call, OP_WRITE_PROCESS,
                  json_pack("{sI ss}", "pid", (json_int_t)asked.pid, "close", "true")));
    TRY(finish_input(call, &asked));
    return e2b_respond(call, HTTP_STATUS_OK, json_object());
}
