/* Turns a command line into the arguments that run it in a guest's shell. */
#pragma once

#include "sandbox/api.h"

/* The arguments of a command. */
struct shell_words {
    const char **each; /* ends with NULL */
    char *text;        /* holds the strings */
};

void shell_words_free(struct shell_words *words);

/* Makes the arguments for options that have a `line`. If they name a shell too, the arguments also
 * apply the options' directory. */
int shell_compose(struct shell_words *words, const struct dayfly_exec_options *options,
                  struct error *err);

/* Returns the command line in arguments that shell_compose has made, or NULL for other arguments.
 * Each ends in a NUL, and `size` counts them all. */
const char *shell_find_line(const char *arguments, size_t size);
