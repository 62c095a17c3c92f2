/* The verbs about code cells and their contexts. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/attach.h"

static struct dayfly_cell_options options = {sizeof options};

static int print_text(dayfly_data_fn *print, const char *text)
{
    return print(NULL, text, strlen(text)) ?: print(NULL, "\n", 1);
}

static int print_result(void *context, const struct dayfly_cell_result *result)
{
    json_t *data = json_object();

    (void)context;
    for (const char *const *format = result->formats; *format; format += 2)
        json_object_set_new(data, format[0], json_from_guest(format[1]));

    AUTO_JSON *described = json_pack("{sb so}", "is_value", result->is_value, "data", data);
    const char *text = json_get_string(data, "text/plain");
    if (wants_json)
        return print_json_line(json_incref(described));
    return text ? print_text(attach_stdout, text) : 0;
}

static int print_end(void *status, const struct dayfly_cell_end *end)
{
    *(int *)status = end->status;
    if (wants_json)
        return print_json_line(json_pack(
            "{si sb sb so?}", "exit_code", *(int *)status, "timed_out", end->timed_out, "restarted",
            end->restarted, "exception",
            end->error_name ? json_pack("{so so so}", "name", json_from_guest(end->error_name),
                                        "value", json_from_guest(end->error_value), "traceback",
                                        json_from_guest(end->traceback))
                            : NULL));
    if (end->traceback && print_text(attach_stderr, end->traceback) != 0)
        return -1;
    if (end->timed_out)
        log_error("the cell ran out of time, and was interrupted");
    if (end->restarted)
        log_error("the context has lost its variables");
    return 0;
}

static int run_cell(char **operands)
{
    AUTO(blob_free) struct blob input = {0};
    int status = EXIT_SUCCESS;

    if (!operands[1] && file_read_fd(STDIN_FILENO, 2 * MIB, &input, last_error()) < 0)
        return error_wrap(last_error(), "cannot read the code");
    if (input.data && strlen((const char *)input.data) != input.size)
        return verb_refuse("the code has a NUL byte; is it saved as UTF-16, and not as UTF-8?");

    struct dayfly_cell_options cell = options;
    cell.code = operands[1] ?: (const char *)input.data;
    cell.on_stdout = attach_stdout;
    cell.on_stderr = attach_stderr;
    cell.on_result = print_result;
    cell.on_end = print_end;
    cell.context = &status;

    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);
    if (!sandbox)
        return -1;
    attach_open_streams(false);
    return attach_close_streams(dayfly_cell_run(sandbox, &cell)) < 0 ? EXIT_DAYFLY : status;
}

const struct verb verb_cell = {
    "cell",
    "ID [CODE]",
    run_cell,
    "Run Python code in a sandbox, and keep its variables",
    "dayfly cell \"$id\" 'x = 6 * 7; x'",
    "The sandbox must be of the template code-interpreter. Without CODE, it reads stdin. Ctrl-C\n"
    "interrupts the cell. The exit status is 1 after an exception, and 124 after a timeout.\n"
    "It prints each result as text. With --json, each is a line with all its formats.",
    (const struct flag[]){
        {"context", FLAG_TEXT, &options.context_name, "NAME", "use that set of variables"},
        {"timeout", FLAG_DURATION, &options.timeout_ms, "S", "interrupt the cell after S seconds"},
        {"json", FLAG_SWITCH, &wants_json, NULL, "print JSON lines"},
        {0},
    },
};

static int list_one(void *context, const char *name, const char *cwd)
{
    (void)context, (void)cwd;
    return wants_json ? listing_add_json(json_string(name)) : listing_add_row("%s\n", name);
}

static int list_contexts(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? listing_end(dayfly_context_list(sandbox, list_one, NULL)) : -1;
}

static int interrupt_context(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_context_interrupt(sandbox, operands[1]) : -1;
}

static int remove_context(char **operands)
{
    AUTO_HANDLE *sandbox = dayfly_open_for_use(operands[0]);

    return sandbox ? dayfly_context_remove(sandbox, operands[1]) : -1;
}

const struct verb verb_context_ls = {
    "context ls",
    "ID",
    list_contexts,
    "List the contexts of a sandbox's code cells",
    "dayfly context ls \"$id\"",
    .flags = json_flags,
};

const struct verb verb_context_stop = {
    "context stop",
    "ID [NAME]",
    interrupt_context,
    "Interrupt the cell that is running in a context",
    "dayfly context stop \"$id\"",
    "The context keeps its variables.",
};

const struct verb verb_context_rm = {
    "context rm",
    "ID [NAME]",
    remove_context,
    "End a context, with all its variables",
    "dayfly context rm \"$id\" experiment",
};
