/* Declarations that the verbs of the command line share. */
#pragma once

#include "base/json.h"
#include "base/verb.h"
#include "sandbox/dayfly.h"

extern const struct verb verb_run, verb_create, verb_exec, verb_cp, verb_ls, verb_inspect,
    verb_logs, verb_ttl, verb_pause, verb_resume, verb_kill, verb_template_build,
    verb_template_update, verb_template_bake, verb_template_ls, verb_template_rm, verb_egress_set,
    verb_egress_show, verb_egress_log, verb_port, verb_doctor, verb_fork, verb_hibernate, verb_wake,
    verb_snapshot_create, verb_snapshot_ls, verb_snapshot_rm, verb_screenshot, verb_browse,
    verb_e2b_env, verb_serve, verb_key_create, verb_key_update, verb_key_ls, verb_key_revoke,
    verb_snapshot_push, verb_snapshot_pull, verb_snapshot_export, verb_snapshot_import,
    verb_template_push, verb_template_pull, verb_template_export, verb_template_import,
    verb_store_prune, verb_shell, verb_ps, verb_attach, verb_signal, verb_cell, verb_context_ls,
    verb_context_stop, verb_context_rm, verb_fs_ls, verb_fs_exists, verb_fs_mkdir, verb_fs_mv,
    verb_fs_rm, verb_fs_watch, verb_ports, verb_diff, verb_merge, verb_restore,
    verb_checkpoint_create, verb_checkpoint_ls, verb_checkpoint_rm, verb_secret_set, verb_secret_ls,
    verb_secret_rm;

/* The table that holds the flag --json, and the variable that the flag sets. */
extern const struct flag json_flags[];
extern bool wants_json;

/* The flags that describe an egress policy, and the policy that they fill in. A sandbox's has
 * secrets too, which a build's lacks. */
extern const struct flag egress_flags[], build_egress_flags[], secret_flags[];
extern struct dayfly_egress egress;

/* True if any of the egress flags was given. */
bool egress_is_given(void);

/* The flags that choose a new sandbox's source and size, those that choose its default user and
 * directory, and the options that they fill. */
extern const struct flag source_flags[], identity_flags[];
extern struct dayfly_create_options create_options;

/* Creates a sandbox from `create_options`. The sandbox has no TTL, and ends when this process does.
 * The caller must not close the handle. */
dayfly_sandbox *create_attached(void);

/* Sets `*ttl_ms` to DAYFLY_TTL_NONE if --persistent was given. Fails if --ttl was given too. */
int choose_ttl(uint64_t *ttl_ms, bool is_persistent);

/* Prints `value` on stdout, and releases it. */
void print_json(json_t *value);
/* Prints `value` as one line, at once, and releases it. Returns 0 on success. */
int print_json_line(json_t *value);

/* A guest's text, with '?' for each control character and each byte that is not UTF-8. */
struct printable {
    char text[4 * KIB];
};

struct printable printable(const char *text);
/* Returns the text exactly if it is UTF-8, and otherwise in its printable form. */
json_t *json_from_guest(const char *text);

/* A listing is printed as a table, or with --json as an array. The heading is held back until the
 * first row, so that a listing that fails at once prints nothing. */
void listing_begin(const char *heading_format, ...) PRINTF_LIKE(1, 2);
int listing_add_row(const char *format, ...) PRINTF_LIKE(1, 2);
int listing_add_json(json_t *item);
/* Finishes the listing and returns 0. If `result` is negative, it only returns -1. */
int listing_end(int result);

/* A short text for a table, such as "512M", "8G" or "59m30s". */
struct brief {
    char text[32];
};

struct brief brief_bytes(uint64_t bytes);
struct brief brief_seconds(uint64_t seconds);
struct brief brief_date(uint64_t seconds_since_1970);

/* Cleans up after crashed sandboxes, and then calls `act` for each name. A failure is reported, and
 * does not stop the later calls. Returns the exit status. */
int do_each(char **names, int (*act)(const char *name));

static inline void sandbox_handle_close(dayfly_sandbox **sandbox)
{
    dayfly_close(*sandbox);
}

#define AUTO_HANDLE AUTO(sandbox_handle_close) dayfly_sandbox
