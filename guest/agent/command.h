/* A request to run something, checked and with its defaults filled in. */
#pragma once

#include "guest/agent/account.h"
#include "guest/channel.h"

/* Its strings stay in the frame. */
struct command {
    struct exec request;
    const char *directory; /* empty for the workspace */
    struct account account;
    char **arguments;   /* ends with NULL */
    char **environment; /* ends with NULL; shares the allocation of `arguments` */
    const char *path;   /* where programs are looked for */
    char home[sizeof "HOME=" + 256], user[sizeof "USER=" + LOGIN_NAME_MAX];
};

int command_parse(struct command *command, struct frame *frame, struct error *err);
void command_free(struct command *command);

/* Takes a FRAME_ENVIRONMENT, once. A request's own variables win over these. */
int command_set_environment(const struct frame *frame, struct error *err);
