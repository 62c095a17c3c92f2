/* Parses and validates a request to run a command, and fills in its defaults. */
#pragma once

#include "guest/agent/account.h"
#include "guest/channel.h"

/* A parsed request. Its strings point into the frame, which must stay valid. */
struct command {
    struct exec request;
    /* The command enters the workspace, and then each of these that is not empty. */
    const char *start_directory, *directory;
    struct account account;
    char **arguments;   /* ends with NULL */
    char **environment; /* ends with NULL; shares the allocation of `arguments` */
    const char *path;   /* the PATH that is searched for the program */
    char home[sizeof "HOME=" + 256], user[sizeof "USER=" + LOGIN_NAME_MAX];
};

int command_parse(struct command *command, struct frame *frame, struct error *err);
void command_free(struct command *command);
