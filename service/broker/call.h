/* One call, as a worker of the broker sees it. Its caller has been let in by then. */
#pragma once

#include "sandbox/api.h"
#include "service/broker/settings.h"
#include "service/broker/usage_table.h"
#include "service/wire/link.h"
#include "store/home.h"

struct call {
    struct link link;
    struct key key;
    struct sandbox_id id;    /* that it is about; may be empty */
    dayfly_sandbox *sandbox; /* open, if there is an id */
    json_t *ended;           /* in its place, the description of one that has ended */
    json_t *body;
    json_t *result; /* may stay NULL */

    const char *operation, *peer;
    const char *shown;              /* the id or the token that the caller gave */
    bool uploads, ends_with_caller; /* as a node that passes it on must know */
    bool is_patient;                /* other nodes may take as long as they need */
    bool from_node;
    bool wakes_cold;    /* a hibernated sandbox is to boot from its disk */
    const char *source; /* the URL of the snapshot that such a node has lent; or NULL */
    int tunnel;         /* to the guest, for such a node; or -1 */
};

/* Its error is the library's: last_error(). */
typedef int call_handler(struct call *call);

#define SECONDS_MAX 31536000

/* In worker.c. Serves the call that comes on `fd`. */
void worker_serve(int fd, bool from_node);
/* From now on, the worker ends as soon as its caller hangs up. */
int call_end_with_caller(struct call *call);

/* In call.c. */

/* Waits for a wake or a hibernation that is under way, and says whether the handle can be used. */
bool call_is_awake(const struct call *call);

/* A dayfly_data_fn, whose context is the call. */
int call_send_data(void *call, const void *data, size_t size);
/* Takes `item` over. */
int call_send_item(struct call *call, json_t *item);
/* A dayfly_progress_fn, whose context is the call. */
void call_send_progress(void *call, const char *line);

/* In sandboxes.c. */
call_handler call_create, call_list, call_inspect, call_kill, call_set_lifecycle, call_pause,
    call_resume, call_hibernate, call_fork, call_fork_tree, call_logs;

/* Makes the call's sandbox from a body as for a create, and describes it in the result. */
int call_launch(struct call *call, json_t *body, uint64_t flags);
struct create_request;
int call_read_fork(struct call *call, uint64_t most, struct create_request *request);
/* Enters the children into the usage table, and adds their descriptions to `made`. */
int call_take_children(dayfly_sandbox **children, size_t count, json_t *made);
/* `node` is empty on a host that is on its own. */
json_t *describe_sandbox(const struct dayfly_info *info, const char *node);
json_t *describe_usage(const struct dayfly_info *info);
json_t *describe_time(uint64_t seconds_since_1970);

/* In ended.c. */
call_handler call_record, call_list_ended, call_locate_ended;

/* Sets `ended` if a sandbox of the call's key had that id, and has ended on this host. */
bool call_find_ended(struct call *call, const char *id);
/* Gives the audit log a line for each of the service's sandboxes that has ended since the last
 * call, even if that was before a restart. Only one process may call it. */
void ended_audit(void);

/* In running.c. */
call_handler call_exec, call_run, call_doctor;

/* In files.c. */
call_handler call_read_file, call_write_file, call_remove_file, call_stat, call_list_directory;

/* In network.c. */
call_handler call_get_egress, call_set_egress, call_egress_log, call_follow_egress_log,
    call_browser, call_preview, call_signed_preview, call_cdp, call_view;

/* The sandbox that a browser's URL stands for. `kind` is "cdp" or "view". */
bool browser_find(const char *kind, const char *token, struct sandbox_id *id);

/* In snapshots.c. */
call_handler call_create_snapshot, call_list_snapshots, call_get_snapshot, call_remove_snapshot,
    call_own_snapshots;

struct stored_name {
    char text[HOME_NAME_MAX + 1];
};

/* What the key's snapshot is called in the host's store. */
int snapshot_stored_name(const struct key *key, const char *name, struct stored_name *stored);
/* Always -1. Keeps that name out of the error. */
int snapshot_explain(const char *name);

/* In templates.c. */
call_handler call_list_templates, call_build_template, call_remove_template;

int templates_open(struct error *err);
/* For a process of its own. */
void templates_prepare(void);
/* NULL asks for the default. Follows an alias, and fails unless the template can be used at once.
 * NULL on failure. */
const char *templates_resolve(const char *asked);

/* In records.c. */
call_handler call_metrics;

int records_open(struct error *err);

/* The whole id is a credential. This much is enough for the command line to find the sandbox. */
#define LOGGED_ID_LENGTH 13

struct record {
    const char *operation, *peer;
    const char *key, *sandbox; /* ids; may be empty */
    int fault;                 /* 0 for success */
    int64_t start;
    const struct dayfly_info *ended; /* if it is about a sandbox's end, and not about a call */
};

void records_count(const struct record *record);
void records_audit(const struct record *record);
