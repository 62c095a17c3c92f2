/* What a request asks of a command. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* A zeroed one can be freed. Text is borrowed from the body. */
struct asked_command {
    struct dayfly_exec_options options; /* without its callbacks */
    json_t *words, *variables;
};

int command_read(struct asked_command *command, json_t *body, struct error *err);
void command_free(struct asked_command *command);
