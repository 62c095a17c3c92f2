#include "service/broker/command.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/exec.h"
#include "service/broker/call.h"
#include "service/broker/create_request.h"

/* People write for bash, which an image may lack. */
#define SHELL_CHOICE \
    "[ -x /bin/bash ] && exec /bin/bash -c \"$0\" \"$@\"; exec /bin/sh -c \"$0\" \"$@\""

struct asked {
    struct dayfly_exec_options options;
    const char *line, *input;
    json_t *words, *variables;
    bool terminal, detach;
};

#define IN_ASKED(member) offsetof(struct asked, member)

static const struct field fields[] = {
    {"cmd", FIELD_STRING, IN_ASKED(line), .max = LINK_JSON_MAX},
    {"argv", FIELD_STRINGS, IN_ASKED(words), .max = LINK_JSON_MAX},
    {"timeout_seconds", FIELD_SECONDS, IN_ASKED(options.timeout_ms), .max = SECONDS_MAX},
    {"cwd", FIELD_STRING, IN_ASKED(options.cwd), .max = PATH_MAX - 1},
    {"user", FIELD_STRING, IN_ASKED(options.user), .max = NAME_MAX},
    {"env", FIELD_OBJECT, IN_ASKED(variables)},
    {"stdin_base64", FIELD_STRING, IN_ASKED(input), .max = LINK_JSON_MAX},
    {"tty", FIELD_BOOL, IN_ASKED(terminal)},
    {"detach", FIELD_BOOL, IN_ASKED(detach)},
    {0},
};

static int decode_input(struct dayfly_exec_options *options, const char *text, struct error *err)
{
    size_t length = strlen(text);
    uint8_t *input = malloc(length + 1);

    options->input = input;
    if (!input)
        return error_set(err, ENOMEM, "out of memory");
    if (sodium_base642bin(input, length, text, length, NULL, &options->input_size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return error_set(err, EINVAL, "\"stdin_base64\" is not base64");
    return 0;
}

/* A line that is too long for one argument goes in pieces, which the shell joins again. A piece
 * may end inside a character. */
static json_t *shell_words(const char *line)
{
    size_t length = strlen(line);
    char script[32 + (LINK_JSON_MAX / EXEC_STRING_MAX + 1) * sizeof "${99}"] = "eval \"set --;";

    if (length <= EXEC_STRING_MAX)
        return json_pack("[ssss]", "/bin/sh", "-c", SHELL_CHOICE, line);

    AUTO_JSON *pieces = json_array();
    for (size_t done = 0; done < length; done += EXEC_STRING_MAX) {
        if (json_array_append_new(
                pieces, json_stringn_nocheck(line + done, MIN(length - done, EXEC_STRING_MAX))) < 0)
            return NULL;
        text_append(script, sizeof script, "${%zu}", json_array_size(pieces));
    }
    text_append(script, sizeof script, "\"");

    AUTO_JSON *words = json_pack("[sssss]", "/bin/sh", "-c", SHELL_CHOICE, script, "sh");
    return json_array_extend(words, pieces) < 0 ? NULL : json_incref(words);
}

int command_read(struct asked_command *command, json_t *body, struct error *err)
{
    struct asked asked = {.options = DAYFLY_OPTIONS(dayfly_exec_options), .input = ""};
    struct dayfly_exec_options *options = &command->options;

    TRY(json_read_fields(body, fields, &asked, err));
    if (!asked.line == (json_array_size(asked.words) == 0))
        return error_set(err, EINVAL, "give either \"cmd\" or \"argv\"");
    *options = asked.options;
    options->flags =
        (asked.terminal ? DAYFLY_EXEC_TERMINAL : 0) | (asked.detach ? DAYFLY_EXEC_DETACH : 0);
    command->words = asked.line ? shell_words(asked.line) : json_incref(asked.words);
    command->variables = json_array();
    TRY(create_request_add_pairs(command->variables, asked.variables, "env", err));
    options->argv = json_borrow_strings(command->words);
    options->env = json_borrow_strings(command->variables);
    if (!command->words || !options->argv || !options->env)
        return error_set(err, ENOMEM, "out of memory");
    return decode_input(options, asked.input, err);
}

void command_free(struct asked_command *command)
{
    free((void *)command->options.argv);
    free((void *)command->options.env);
    free((void *)command->options.input);
    json_decref(command->words);
    json_decref(command->variables);
    *command = (struct asked_command){0};
}
