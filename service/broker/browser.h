/* A browser's URL holds a token, which opens one operation on one sandbox. It does not reveal the
 * sandbox's id or any other token. */
#pragma once

#include "service/broker/call.h"

struct browser_token {
    char text[2 * BROWSER_TOKEN_BYTES + 1];
};

/* Signs with the secret of the settings. */
struct browser_token browser_token(enum operation_id operation, const char *id);

/* Returns true if the token opens that operation on that sandbox. */
bool browser_admits(enum operation_id operation, const char *token, const char *id);

/* Finds the sandbox on this host that a token stands for. `kind` is the operation's name. */
bool browser_find(const char *kind, const char *token, struct sandbox_id *id);
