/* The handlers of E2B's routes, by the file that has them, and what those files share. */
#pragma once

#include "service/front/e2b/call.h"

/* sandboxes.c */
e2b_handler e2b_create, e2b_connect, e2b_resume, e2b_get, e2b_kill, e2b_set_timeout, e2b_refresh,
    e2b_pause, e2b_fork;
/* Turns an operation's description of a sandbox into an item of E2B's lists. */
json_t *e2b_describe_sandbox(json_t *sandbox);

/* lists.c */
e2b_handler e2b_list_sandboxes, e2b_list_running, e2b_list_snapshots;

/* usage.c */
e2b_handler e2b_get_metrics, e2b_get_logs, e2b_get_log_entries;

/* network.c */
e2b_handler e2b_set_network;
/* Adds to the body of a create the fields for `given`, E2B's "network" or NULL. */
int e2b_translate_network(json_t *body, json_t *given, enum e2b_switch internet, struct error *err);
/* Returns the "network" of the call's sandbox, which `sandbox` describes. */
json_t *e2b_describe_network(struct e2b_call *call, json_t *sandbox);
/* True if a result of e2b_describe_network lets nothing out. */
bool e2b_denies_everything(json_t *network);

/* names.c. E2B creates a sandbox from a template or a snapshot by one kind of name. */
e2b_handler e2b_create_snapshot, e2b_remove_template, e2b_find_template;

/* The user that the SDKs expect in their default templates. */
#define E2B_USER "user"

struct e2b_name {
    char text[PART_MAX]; /* without its tag */
    bool is_snapshot;    /* if this is false, it may still be one */
    bool is_default;     /* the SDKs ask for it by default, and expect E2B's user in it */
};

int e2b_read_name(struct e2b_name *name, const char *given, struct error *err);
/* Returns the name by which E2B's users know a template. */
const char *e2b_show_template(const char *name);
json_t *e2b_describe_snapshot(json_t *snapshot);

/* builds.c */
e2b_handler e2b_request_build, e2b_offer_upload, e2b_upload_part, e2b_start_build, e2b_read_build;

/* processes.c */
e2b_handler e2b_start_process, e2b_connect_process, e2b_list_processes, e2b_update_process,
    e2b_send_input, e2b_stream_input, e2b_close_stdin, e2b_send_signal;

/* entries.c */
e2b_handler e2b_health, e2b_stat, e2b_list_directory, e2b_make_directory, e2b_move, e2b_remove;

/* The attributes of a file that start with this are its metadata. */
#define METADATA_PREFIX "e2b."

/* Makes a path absolute and clean. A relative one, and "~", start at the user's home. */
int e2b_resolve(struct e2b_call *call, const char *given, char path[PATH_MAX]);
/* Returns E2B's description of the file at an absolute path, or NULL. */
json_t *e2b_find_entry(struct e2b_call *call, const char *path);

/* watching.c */
e2b_handler e2b_watch, e2b_open_watcher, e2b_read_watcher, e2b_close_watcher;

/* contents.c */
e2b_handler e2b_download, e2b_upload;

/* cells.c */
e2b_handler e2b_run_code, e2b_open_context, e2b_list_contexts, e2b_remove_context,
    e2b_restart_context;
