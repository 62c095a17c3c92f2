/* One request in E2B's protocol, and the means to answer it from the service's operations.
 * docs/e2b.md says what is served. */
#pragma once

#include <errno.h>
#include <limits.h>

#include "service/front/e2b/source.h"
#include "service/front/exchange.h"
#include "service/front/paths.h"
#include "store/registry.h"

/* A handler fails with a fault, with an errno value of base/json.h, or with one of these. */
#define E2B_NOT_RUNNING ESRCH
#define E2B_EXISTS EEXIST
#define E2B_TIMED_OUT ETIMEDOUT
#define E2B_OUTPUT_LOST EOVERFLOW

struct e2b_call {
    struct exchange *exchange;
    struct error *err;
    char parts[2][PART_MAX]; /* the text of each '*' in the route */
    const char *id;          /* of the sandbox; may be empty */
    const char *user;        /* who acts in the guest; NULL for the sandbox's own user */
    json_t *query;           /* an object of strings */
    json_t *message;         /* the request's JSON, if its route has any */
    struct source body;
    uint64_t body_size;            /* the bytes of it that have been read */
    size_t item_count, items_size; /* of all its operations together */
    /* These hold what the request's headers do not. */
    struct sandbox_id found_id;
    struct token found_token;
    bool is_authenticated;
    bool is_signed;    /* the caller has only a signed URL */
    bool is_for_guest; /* a failure may then be E2B_NOT_RUNNING */
};

typedef int e2b_handler(struct e2b_call *call);

/* ---- Calling the operations. Each function releases `body`. ---- */

/* Starts an operation. The caller then reads the worker's frames with e2b_await. */
int e2b_begin(struct e2b_call *call, enum operation_id operation, json_t *body);
int e2b_await(struct e2b_call *call);
/* Returns the JSON of the frame that has come last, or NULL. */
json_t *e2b_parse_frame(struct e2b_call *call);
/* Sends bytes to an operation that takes a file. A piece of size 0 ends the file. Returns false if
 * the worker has stopped reading, and its result then says why. */
bool e2b_send_piece(struct e2b_call *call, const void *data, size_t size);
/* Sends all of a source in that way. */
int e2b_send_source(struct e2b_call *call, struct source *source);
/* Returns the result of the operation, with its items under "items", or NULL. */
json_t *e2b_finish(struct e2b_call *call);

/* Counts bytes that the call keeps for its answer, and fails if they are too many. */
int e2b_count_bytes(struct e2b_call *call, size_t size);

/* These run a whole operation. The second discards its result. */
json_t *e2b_ask(struct e2b_call *call, enum operation_id operation, json_t *body);
int e2b_tell(struct e2b_call *call, enum operation_id operation, json_t *body);

/* Fails unless the request's key or token is valid. It costs nothing after any other operation. */
int e2b_authenticate(struct e2b_call *call);

/* Makes the call act on the sandbox whose access token, between two strings, has the digest. That
 * is a SHA-256 in base64 without padding. It releases the strings. */
int e2b_find_signer(struct e2b_call *call, json_t *before, json_t *after, const char *digest);

/* Changes the call's error to E2B_NOT_RUNNING if that is the cause of it. Returns -1. */
int e2b_explain(struct e2b_call *call);

/* True for an operation's description of a sandbox that is running. */
bool e2b_is_running(json_t *sandbox);

/* ---- Reading the request ---- */

/* The `next` of a call's `body`. */
ssize_t e2b_read_body(struct source *body, const char **data, struct error *err);

/* Decodes a query string into an object of strings. Returns NULL on failure. */
json_t *e2b_parse_query(const char *query, struct error *err);

/* These refuse any field or parameter that the table lacks. */
int e2b_read_message(struct e2b_call *call, const struct field *fields, void *out);
int e2b_read_query(struct e2b_call *call, const struct field *fields, void *out);

/* An optional field of type FIELD_BITS that tells true and false from absent. */
enum e2b_switch {
    SWITCH_UNSET,
    SWITCH_OFF,
    SWITCH_ON,
};

/* clang-format off */
#define SWITCH_FIELD(name, offset) {name, FIELD_BITS, offset, false, SWITCH_OFF, SWITCH_ON}
#define NO_FIELDS (const struct field[]){{0}}
/* clang-format on */

/* ---- Answering. Each function releases the JSON that it is given. ---- */

/* If `value` is NULL, these fail with the call's error. */
int e2b_respond(struct e2b_call *call, int status, json_t *value);
int e2b_send_message(struct e2b_call *call, json_t *message);

int e2b_respond_empty(struct e2b_call *call, int status);
/* Ends a stream of messages. `ending` is an empty object, or has an "error". */
int e2b_end_messages(struct e2b_call *call, json_t *ending);

/* From now on, a silent stream gets the filler, and the call ends if the client hangs up. */
void e2b_keep_alive(struct e2b_call *call, const struct filler *filler);

/* Returns the message and the hint as one string. */
json_t *e2b_describe_error(const struct error *why);

/* Formats milliseconds since 1970 as RFC 3339 does. */
json_t *e2b_time(uint64_t ms);
