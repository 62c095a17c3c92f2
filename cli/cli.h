/* What the verbs of the command line share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/macros.h"
#include "sandbox/dayfly.h"

/* Dayfly's own failure, as against that of a command. */
#define EXIT_DAYFLY 125

#define REPEATS_MAX 256

struct verb {
    const char *name;
    const char *summary;
    const char *operands; /* as the usage line shows them */
    const char *details;  /* may be NULL */
    const char *example;
    const struct flag *flags; /* ends with one that has no name; may be NULL */
    int least, most;          /* operands; a `most` of 0 with a `least` above it means no limit */
    bool takes_command; /* its last required operand starts a command, whose flags are its own */
    /* Returns the exit status. The flags have been stored by then. */
    int (*run)(char **operands);
    const struct flag *shared_flags; /* more flags, which other verbs have too */
    bool takes_everything;           /* its words are another program's, and are not parsed */
};

enum flag_type {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char * */
    FLAG_LIST,     /* struct list */
    FLAG_DURATION, /* uint64_t, in milliseconds */
    FLAG_COUNT,    /* uint64_t */
    FLAG_SIZE,     /* uint64_t, in MiB */
    FLAG_BYTES,    /* uint64_t; "none" is DAYFLY_UNLIMITED */
};

struct flag {
    const char *name;
    enum flag_type type;
    void *value;
    const char *placeholder;
    const char *help;
    char letter;
};

struct list {
    const char *items[REPEATS_MAX + 1]; /* ends with NULL */
    size_t count;
};

extern const struct verb verb_run, verb_create, verb_exec, verb_cp, verb_ls, verb_inspect,
    verb_logs, verb_ttl, verb_pause, verb_resume, verb_kill, verb_template_build,
    verb_template_update, verb_template_bake, verb_template_ls, verb_template_rm, verb_egress_set,
    verb_egress_show, verb_egress_log, verb_port, verb_doctor, verb_fork, verb_hibernate, verb_wake,
    verb_snapshot_create, verb_snapshot_ls, verb_snapshot_rm, verb_screenshot, verb_browse,
    verb_serve, verb_key_create, verb_key_update, verb_key_ls, verb_key_revoke, verb_snapshot_push,
    verb_snapshot_pull, verb_snapshot_export, verb_snapshot_import, verb_template_push,
    verb_template_pull, verb_template_export, verb_template_import, verb_store_prune;

/* Parses the arguments that follow the verb's name, and runs it. */
int verb_invoke(const struct verb *verb, char **arguments);

/* Seconds, or a number with ms, s, m, h or d. */
bool parse_duration(const char *text, uint64_t *ms);

/* Each reports on stderr, and returns EXIT_DAYFLY. */
int fail_with_library_error(void);
int fail_with_usage(const struct verb *verb, const char *format, ...) PRINTF_LIKE(2, 3);

/* A dayfly_progress_fn. */
void print_progress(void *context, const char *line);

/* Takes `value` over. */
void print_json(json_t *value);

/* A short text for a table: "512M", "8G", "59m30s". */
struct brief {
    char text[32];
};

struct brief brief_bytes(uint64_t bytes);
struct brief brief_seconds(uint64_t seconds);
struct brief brief_date(uint64_t seconds_since_1970);

/* From here on, SIGTERM and SIGINT wait to be read from the descriptor returned. */
int catch_stop_signals(void);

bool is_web_url(const char *text);

/* Sweeps, then calls `act` for each name. One that fails does not stop the others. */
int do_each(char **names, int (*act)(const char *name));

static inline void sandbox_handle_close(dayfly_sandbox **sandbox)
{
    dayfly_close(*sandbox);
}

#define AUTO_HANDLE AUTO(sandbox_handle_close) dayfly_sandbox
