/* The service's operations. operation_table.h has one entry for each.
 *
 * The front finds an operation by its route. A worker finds it by its name, checks who calls, reads
 * the request's fields, brings the sandbox into the state that it needs, and calls the handler. */
#pragma once

#include "service/wire/request.h"
#include "service/wire/token.h"

/* The start of the paths that name a sandbox. Any other '*' is the field "name", or "pid" in the
 * path of a process. */
#define SANDBOX_PATH "/v1/sandboxes/*"
#define PROCESS_PATH SANDBOX_PATH "/processes/*"
#define ROUTES_MAX 2

enum operation_id {
#define OPERATION(id, ...) id,
#include "service/wire/operation_table.h"
#undef OPERATION
    OPERATION_COUNT
};

/* Who may call an operation. */
enum access {
    BY_ANYONE,
    BY_KEY,          /* any API key, which must own the sandbox if the call names one */
    BY_ADMIN_KEY,    /* a key that was made with --admin */
    BY_SANDBOX_ID,   /* whoever knows the whole id gets a tunnel into the guest */
    BY_TOKEN,        /* whoever has a token that stands for the sandbox gets a tunnel */
    BY_NODE,         /* another node of the cluster */
    BY_NODE_FOR_KEY, /* another node, on behalf of an API key */
};

/* What the worker provides before it calls the handler. Each level is stricter than the last. */
enum needs {
    NEEDS_NOTHING,
    NEEDS_RECORD,  /* the sandbox, or the record of its end */
    NEEDS_SANDBOX, /* the sandbox, which may be hibernated or stopped */
    NEEDS_AWAKE,   /* the sandbox, which is woken if need be */
    NEEDS_GUEST,   /* the running guest; errno values are then taken to come from it */
};

/* Where the request's fields are. */
enum request_input {
    INPUT_NONE,
    INPUT_JSON,
    INPUT_QUERY, /* in the query string, where unknown parameters are ignored */
    INPUT_FILE,  /* in the query string, because the body is a file */
};

/* How the front turns the worker's frames into a response. */
enum reply {
    REPLY_RESULT,  /* 200 with the result, or 204 without one */
    REPLY_CREATED, /* 201 with the result */
    REPLY_BYTES,   /* bytes of the content type `detail`; a first item can give their "size" */
    REPLY_LIST,    /* the result, or an empty object, with the items under the key `detail` */
    REPLY_BROWSER, /* the URLs for a browser's tokens */
    REPLY_MERGE,   /* 200 with the result, or 409 if that has conflicts */
    REPLY_OUTPUT,  /* a command's result, with its streams, and any items under `detail` */
    REPLY_EVENTS,  /* server-sent events */
};

struct route {
    const char *method, *path;
    enum reply reply;
    const char *detail;
};

struct operation {
    enum operation_id id;
    const char *name; /* used between the processes, in the metrics and in the audit log */
    enum access access;
    enum needs needs;
    struct route routes[ROUTES_MAX]; /* those under /v1, if it has any */
    enum request_input input;
    const struct field *fields; /* are read into a struct request; or NULL */
    int (*check)(struct request *request, struct error *err); /* runs after that; or NULL */
    unsigned tokens;       /* the scopes of the tokens that may stand in for a key */
    bool is_passive;       /* it does not restart the sandbox's idle time */
    bool ends_with_caller; /* the work is abandoned when the caller hangs up */
    bool is_interactive;   /* its body may pause for long, since a person types it */
};

extern const struct operation operations[OPERATION_COUNT];

/* Returns NULL if no operation has that name. */
const struct operation *operation_find(const char *name);

bool operation_is_tunnel(const struct operation *operation);
bool operation_is_for_nodes(const struct operation *operation);

/* Reads a body into `request` and checks it. The caller zeroes `request` first, and sets its owner
 * and its egress ceiling. */
int operation_read_request(const struct operation *operation, json_t *body, struct request *request,
                           struct error *err);
