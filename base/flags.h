/* The parser of command-line flags for all of Dayfly's programs. A table describes each flag, and
 * says where its value is stored. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define FLAGS_MAX 64         /* the most flags in one table, with the tables it includes */
#define FLAG_REPEATS_MAX 256 /* the most values that one FLAG_LIST can hold */

/* The comments give the type that `value` points to. */
enum flag_type {
    FLAG_SWITCH,       /* bool */
    FLAG_BIT,          /* uint64_t, in which the switch sets the bits of `number` */
    FLAG_TEXT,         /* const char *, which is never empty */
    FLAG_TEXT_OR_NONE, /* const char *, which is empty for "none" */
    FLAG_LIST,         /* const char *const *: every value, and then NULL */
    FLAG_CHOICE,       /* uint64_t: 1 for the first of `choices`, 2 for the second, and so on */
    FLAG_DURATION,     /* uint64_t, in milliseconds */
    FLAG_COUNT,        /* uint64_t, above zero */
    FLAG_NUMBER,       /* uint64_t, from zero to `number` */
    FLAG_SIZE,         /* uint64_t, in MiB */
    FLAG_BYTES,        /* uint64_t, which is UINT64_MAX for "none" */
    FLAG_CUSTOM,       /* whatever `parse` stores */
    FLAG_UNSUPPORTED,  /* nothing: the flag is refused, and `help` names the missing feature */
    FLAG_TABLE,        /* const struct flag[], whose flags take this one's place */
};

/* A table ends with a flag that has no name. */
struct flag {
    const char *name;
    enum flag_type type;
    void *value;
    const char *placeholder; /* what the help calls the value; NULL if the flag takes none */
    const char *help;
    char letter;
    uint64_t number;
    const char *const *choices; /* ends with NULL */
    int (*parse)(void *value, const char *text, struct error *err);
    enum {
        FLAG_OPTIONAL,
        FLAG_REQUIRED,
        FLAG_REPEATABLE,
    } use;
};

/* clang-format off */
#define FLAGS_OF(table) {"", FLAG_TABLE, (void *)(table)}
/* clang-format on */

struct flag_parser {
    const struct flag *table;
    char *const *words; /* the words that have not been parsed yet */
    size_t count;
    bool refuses_repeats; /* only a FLAG_REPEATABLE may be given twice */
    /* If this is not 0, a long flag's value must be a separate word. Every value is then limited to
     * this many bytes, and must not start with "--". If it is 0, --name=VALUE works too. */
    size_t separate_value_max;

    const char *word; /* the word at which flags_parse has stopped */
    char letter;      /* the unknown short flag in that word, or 0 */
    uint64_t seen;    /* a bit for each flag that has been given */
};

enum flags_stop {
    FLAGS_END,
    FLAGS_OPERAND, /* a word that is not a flag */
    FLAGS_DASHES,  /* the word "--" */
    FLAGS_HELP,    /* --help or -h */
    FLAGS_UNKNOWN, /* a flag that the table lacks */
};

/* Stores flags until it has consumed a word that the caller must handle, or all the words. Returns
 * a flags_stop, or -1 for a bad value. Call it again to continue. */
int flags_parse(struct flag_parser *parser, struct error *err);

/* Fails if a FLAG_REQUIRED has not been seen. */
int flags_check_required(const struct flag_parser *parser, struct error *err);

/* Prints a line for each flag on stdout. The names take `width` columns. */
void flags_print(const struct flag *table, int width);

/* Parses a number of seconds, or a number with the unit ms, s, m, h or d, into milliseconds.
 * Returns false unless the text is such a time and is above zero. */
bool flags_parse_duration(const char *text, uint64_t *ms);
