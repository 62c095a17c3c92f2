#include "guest/agent/command.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "guest/agent/defaults.h"

static char default_path[] = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
static char default_language[] = "LANG=C.UTF-8";
static char default_terminal[] = "TERM=xterm";
#define DEFAULT_COUNT 5
#define VARIABLE_LISTS 3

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

/* Each of the lists overrides those before it. */
static void build_environment(struct command *command, struct strings lists[VARIABLE_LISTS])
{
    text_format(command->home, sizeof command->home, "HOME=%s", command->account.home);
    text_format(command->user, sizeof command->user, "USER=%s", command->account.name);
    set_variable(command, default_path);
    set_variable(command, default_language);
    set_variable(command, command->home);
    set_variable(command, command->user);
    if (command->request.flags & EXEC_TERMINAL)
        set_variable(command, default_terminal);
    for (size_t i = 0; i < VARIABLE_LISTS; i++) {
        for (char *variable; (variable = strings_next(&lists[i]));)
            set_variable(command, variable);
    }
}

int command_parse(struct command *command, struct frame *frame, struct error *err)
{
    const struct defaults *defaults = defaults_get();
    struct strings template = defaults_of_template();
    struct strings own;

    TRY(frame_take(frame, &command->request, sizeof command->request, err));
    TRY(strings_open(&own, frame, err));

    size_t argument_count = command->request.argument_count;
    size_t count = strings_count(own);
    if (argument_count == 0 || count < 2 + argument_count)
        return error_set(err, EPROTO, "the request names no command");
    if (command->request.flags &
        ~(uint32_t)(EXEC_INPUT | EXEC_TERMINAL | EXEC_DETACH | EXEC_KEEP | EXEC_FOLLOW))
        return error_set(err, ENOTSUP, "this guest's agent does not know an option of the request");

    command->directory = strings_next(&own);
    command->start_directory = command->directory[0] == '/' ? "" : defaults->directory;

    const char *user = strings_next(&own);
    TRY(account_find(&command->account, user[0] ? user : defaults->user, err));

    /* `count` includes the directory and the user, which leaves room for the two terminating
     * NULLs. */
    count += strings_count(template) + strings_count(defaults->variables) + DEFAULT_COUNT;
    command->arguments = calloc(count, sizeof(char *));
    if (!command->arguments)
        return error_errno(err, "cannot read the request");
    for (size_t i = 0; i < argument_count; i++)
        command->arguments[i] = strings_next(&own);
    command->environment = command->arguments + argument_count + 1;
    build_environment(command, (struct strings[]){template, defaults->variables, own});
    return 0;
}

void command_free(struct command *command)
{
    free(command->arguments);
    command->arguments = NULL;
}
