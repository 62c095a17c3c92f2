/* A verb of the dayfly command, such as "create": its help, its flags and its operands. */
#pragma once

#include "base/flags.h"

/* The exit status when Dayfly itself fails, and not the command that it runs. */
#define EXIT_DAYFLY 125

struct verb {
    const char *name;
    /* The operands, as the usage line shows them, which also decides how many are accepted: those
     * in brackets are optional, and "..." repeats. "[--]" comes before a command, whose flags are
     * its own. NULL passes all the words to `run` unparsed. */
    const char *operands;
    /* Runs once the flags are stored. Returns the exit status, or -1 to report last_error(). */
    int (*run)(char **operands);
    const char *summary, *example;
    const char *details;      /* may be NULL */
    const struct flag *flags; /* may be NULL */
};

/* Parses the words that follow the verb's name, runs the verb, and returns the exit status. */
int verb_invoke(const struct verb *verb, char **words);

/* Fails with a message about wrong usage, and a hint that points to the running verb's help. */
#define verb_refuse(...) (verb_record_refusal(__VA_ARGS__), -1)
void verb_record_refusal(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints last_error() on stderr, and returns EXIT_DAYFLY. */
int verb_report_failure(void);

/* Prints a line of progress on stderr. It ignores `context`. */
void verb_print_progress(void *context, const char *line);
