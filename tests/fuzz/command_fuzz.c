/* Fuzzes the agent's parser of commands. An input is the payload of a FRAME_EXEC. */
#include "guest/agent/command.h"
#include "guest/agent/defaults.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    static uint8_t variables[] = "PATH=/bin\0A=template";
    struct {
        struct exec request;
        char strings[32];
    } seed = {{1000, EXEC_TERMINAL, 2}, "/\0root\0sh\0-i\0A=b\0PATH=/\0B="};
    struct error err;

    MUST(defaults_set_template(&(struct frame){0, sizeof variables, variables}, &err) == 0);
    fuzz_seed(&seed, sizeof seed);
}

void fuzz_one(struct input input)
{
    AUTO(command_free) struct command command = {0};
    AUTO_FREE uint8_t *payload = calloc(input.size + 1, 1);
    struct error err;

    MUST(payload);
    memcpy(payload, input.data, input.size);
    if (command_parse(&command, &(struct frame){FRAME_EXEC, (uint32_t)input.size, payload}, &err) <
        0)
        return;

    size_t count = 0, size = 0;
    for (; command.arguments[count]; count++)
        size += strlen(command.arguments[count]) + 1;
    MUST(count == command.request.argument_count && size < input.size);

    size_t paths = 0;
    for (char **variable = command.environment; *variable; variable++) {
        if (strncmp(*variable, "PATH=", 5) == 0) {
            MUST(command.path == *variable + 5);
            paths++;
        }
    }
    MUST(paths == 1);
}
