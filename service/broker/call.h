/* One call, as a worker of the broker sees it. */
#pragma once

#include "service/broker/settings.h"
#include "service/broker/usage_table.h"
#include "service/wire/link.h"
#include "service/wire/operations.h"

struct call {
    struct link link;
    const struct operation *operation;
    const char *peer;  /* the client's address */
    const char *shown; /* the id or the token that the caller gave */
    struct key key;
    struct sandbox_id id;    /* the sandbox that the call is about; may be empty */
    dayfly_sandbox *sandbox; /* a handle to that sandbox, if there is an id */
    json_t *ended;           /* replaces the handle for a sandbox that has ended: its description */
    json_t *body;
    struct request request; /* read from the body */
    char preview_host[256]; /* the sandbox's setting, in a call of OP_PREVIEW; may be empty */
    json_t *result;         /* may stay NULL */
    json_t *gathered;       /* while this array is set, it takes the items that would be sent */

    /* These are used only in a cluster. */
    bool from_node;      /* another node has authenticated the caller and forwarded the call */
    bool has_no_timeout; /* other nodes may take as long as they need to answer */
    dayfly_berth *berths[DAYFLY_FORK_MAX]; /* for the sandboxes that the call starts */
    size_t berth_count;
    const char *source; /* the URL of the snapshot that the other node has lent; or NULL */
    int tunnel;         /* a socket to the guest, to be relayed to the other node; or -1 */
};

static inline void sandbox_handle_close(dayfly_sandbox **sandbox)
{
    dayfly_close(*sandbox);
}

#define AUTO_HANDLE AUTO(sandbox_handle_close) dayfly_sandbox

/* A handler reports a failure in last_error(). */
typedef int call_handler(struct call *call);

#define OPERATION(id, handler, ...) call_handler handler;
#include "service/wire/operation_table.h" /* NOLINT(readability-duplicate-include) */
#undef OPERATION

extern call_handler *const call_handlers[OPERATION_COUNT];

/* In worker.c. */

/* Serves the call that comes on `fd`. */
void worker_serve(int fd, bool from_node);
/* Makes the worker exit as soon as its caller hangs up. */
int call_end_with_caller(struct call *call);
/* These send bytes to the caller. Each is a dayfly_data_fn whose context is the call. */
int call_send_data(void *call, const void *data, size_t size);
int call_send_stderr(void *call, const void *data, size_t size);
/* Sends `item` and releases it. */
int call_send_item(struct call *call, json_t *item);
/* Sends a line of progress to the caller. It is a dayfly_progress_fn whose context is the call. */
void call_send_progress(void *call, const char *line);

/* Finds the sandbox on this host that `shown` stands for, and returns its owner, which is empty if
 * there is none. `kind` is the operation that a token is for, or NULL for an id. */
struct owner call_identify(const char *kind, const char *shown, struct sandbox_id *id);

/* Returns true if the call may be about a sandbox of that key. An admin may kill any key's. */
bool call_reaches(const struct call *call, const char *owner);

/* The file in a request's body. */
struct upload {
    struct link *link;
    json_int_t size; /* the bytes that have come so far */
};

/* Receives the next piece. It is a dayfly_source_fn whose context is a struct upload. */
int64_t upload_next_piece(void *context, const void **data);

/* In sandboxes.c. */

/* Returns true if the sandbox belongs to the call's key. */
bool call_owns(const struct call *call, const struct dayfly_info *info);
/* Finds the template or the snapshot that the request names, and reads its spec, without labels. */
int call_find_source(const struct call *call, struct sandbox_spec *spec);
/* Starts a child of the snapshot in each of the call's berths, and describes them in `made`. */
int call_start_children(struct call *call, dayfly_snapshot *from, json_t *made);
/* Makes the result of a fork from its children's descriptions. */
void call_answer_fork(struct call *call, json_t *made);
/* Wakes the call's sandbox on this host, in the call's berth if it has one. */
call_handler call_wake_here;
/* Wakes the call's sandbox if need be, unless it is to be woken only on request. */
call_handler call_wake_for_use;
void call_close_berths(struct call *call);
/* Returns the API's description of a sandbox. `node` is empty outside a cluster. */
json_t *describe_sandbox(const struct dayfly_info *info, const char *node);
json_t *describe_usage(const struct dayfly_info *info);
json_t *describe_time(uint64_t seconds_since_1970);

/* In listing.c. Returns true if a call of OP_LIST includes the sandboxes of that key. */
bool call_lists(const struct call *call, const char *owner);

/* In ended.c. Sets `call->ended` and returns true if the call's key had a sandbox with that id, and
 * it has ended on this host. */
bool call_find_ended(struct call *call, const char *id);

/* In network.c. */

/* Relays bytes between the call's tunnel and its link, until either side has gone. */
void call_carry_tunnel(struct call *call);

/* In snapshots.c. */

struct stored_name {
    char text[HOME_NAME_MAX + 1];
};

/* Finds what the key's snapshot is called in the host's store. */
int snapshot_stored_name(const struct key *key, const char *name, struct stored_name *stored);
/* Rewrites last_error() about a snapshot to use the name that the caller knows. Returns -1. */
int snapshot_explain(const char *name);

/* In templates.c. */

int templates_open(struct error *err);
/* Builds and bakes the templates that the operator has named. It runs in a process of its own. */
void templates_prepare(void);
/* Resolves an alias and reads the template's spec. Fails unless the template can be used at once.
 * If `asked` is NULL, it uses the default template. */
int templates_resolve(const char *asked, struct sandbox_spec *spec);
/* If a create of that size would bake the template, this checks that the key has room for it. */
int templates_admit_size(struct call *call, const char *name, struct size size);
/* Builds the template of that stored name, and answers the call. The progress goes to the caller,
 * unless the options have a callback. */
int templates_build(struct call *call, const char *stored, struct dayfly_build_options *options);
