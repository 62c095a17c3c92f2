#include "guest/agent/command.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"

static char default_path[] = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
static char default_language[] = "LANG=C.UTF-8";
static char default_terminal[] = "TERM=xterm";
#define DEFAULT_COUNT 5

/* Strings that each end in a NUL. */
struct strings {
    char *next, *end;
};

struct variables {
    size_t size;
    char text[];
};

static _Atomic(struct variables *) template_variables;

static size_t count_strings(struct strings strings)
{
    size_t count = 0;

    for (const char *at = strings.next; at < strings.end; at++)
        count += *at == '\0';
    return count;
}

static char *next_string(struct strings *strings)
{
    char *string = strings->next;

    if (string == strings->end)
        return NULL;
    strings->next += strlen(string) + 1;
    return string;
}

static int open_strings(struct strings *strings, const struct frame *frame, struct error *err)
{
    *strings = (struct strings){(char *)frame->data, (char *)frame->data + frame->size};
    if (frame->size > 0 && strings->end[-1] != '\0')
        return error_set(err, EPROTO, "a list of strings is cut short");
    return 0;
}

int command_set_environment(const struct frame *frame, struct error *err)
{
    struct variables *none = NULL;
    struct strings strings;

    TRY(open_strings(&strings, frame, err));

    struct variables *variables = malloc(sizeof *variables + frame->size);
    if (!variables)
        return error_errno(err, "cannot keep the environment");
    variables->size = frame->size;
    memcpy(variables->text, frame->data, frame->size);
    if (atomic_compare_exchange_strong(&template_variables, &none, variables))
        return 0;
    free(variables);
    return error_set(err, EEXIST, "the environment is set already");
}

/* Adds a variable, or replaces the one with the same name. The list must have room, and be zeroed
 * after its last entry. */
static void set_variable(struct command *command, char *variable)
{
    size_t name_length = strcspn(variable, "=") + 1;
    char **slot = command->environment;

    while (*slot && strncmp(*slot, variable, name_length) != 0)
        slot++;
    *slot = variable;
    if (text_after(variable, "PATH="))
        command->path = text_after(variable, "PATH=");
}

static void build_environment(struct command *command, struct strings template, struct strings own)
{
    text_format(command->home, sizeof command->home, "HOME=%s", command->account.home);
    text_format(command->user, sizeof command->user, "USER=%s", command->account.name);
    set_variable(command, default_path);
    set_variable(command, default_language);
    set_variable(command, command->home);
    set_variable(command, command->user);
    if (command->request.flags & EXEC_TERMINAL)
        set_variable(command, default_terminal);
    for (char *variable; (variable = next_string(&template)) || (variable = next_string(&own));)
        set_variable(command, variable);
}

int command_parse(struct command *command, struct frame *frame, struct error *err)
{
    struct variables *variables = template_variables;
    struct strings template = {0};
    struct strings own;

    if (variables)
        template = (struct strings){variables->text, variables->text + variables->size};
    TRY(frame_take(frame, &command->request, sizeof command->request, err));
    TRY(open_strings(&own, frame, err));

    size_t argument_count = command->request.argument_count;
    size_t count = count_strings(own);
    if (argument_count == 0 || count < 2 + argument_count)
        return error_set(err, EPROTO, "the request names no command");
    if (command->request.flags & ~(uint32_t)(EXEC_INPUT | EXEC_TERMINAL | EXEC_DETACH))
        return error_set(err, ENOTSUP, "this guest's agent does not know an option of the request");

    command->directory = next_string(&own);
    TRY(account_find(&command->account, next_string(&own), err));

    /* `count` includes the directory and the user, which leaves room for the two terminating
     * NULLs. */
    command->arguments = calloc(count + count_strings(template) + DEFAULT_COUNT, sizeof(char *));
    if (!command->arguments)
        return error_errno(err, "cannot read the request");
    for (size_t i = 0; i < argument_count; i++)
        command->arguments[i] = next_string(&own);
    command->environment = command->arguments + argument_count + 1;
    build_environment(command, template, own);
    return 0;
}

void command_free(struct command *command)
{
    free(command->arguments);
    command->arguments = NULL;
}
