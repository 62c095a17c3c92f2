/* What a caller asks of the service, as checked values. Each operation fills in its own part. */
#pragma once

#include "base/json.h"
#include "net/secret.h"
#include "sandbox/dayfly.h"
#include "store/spec.h"

#define SECONDS_MAX 31536000

/* The request for a new sandbox. A fork, a change of lifetime and a change of egress policy each
 * use a part of it. */
struct create_request {
    struct dayfly_create_options options; /* its `egress` points to the next member */
    struct dayfly_egress egress;
    uint64_t count; /* the number of children that a fork makes */
    struct dayfly_secret *own_secrets[SECRETS_MAX + 1];

    /* These fields are read first, and the request's check converts them into the options above. */
    uint64_t persistence;
    unsigned egress_mode;
    json_t *metadata, *variables, *allow, *deny, *remove_deny, *secrets, *remove_secrets,
        *typed_secrets;
};

struct command_request {
    struct dayfly_exec_options options; /* without its callbacks */

    /* These fields are read first, and the request's check converts them into the options above. */
    const char *input;
    json_t *words, *variables;
    uint64_t rows, columns;
    char *directory; /* holds the options' `cwd` */
};

struct process_call_request {
    uint64_t pid, offset;
    const char *signal;
    unsigned closes; /* odd for true */
};

struct listing_request {
    json_t *metadata;
    const char *after;
    uint64_t limit;
    unsigned of_all_keys; /* odd for true */
};

/* The request to build a key's own template. Its size is read into the create's options. */
struct build_request {
    struct dayfly_build_options options; /* without its callback and its context */

    /* These fields are read first, and the request's check converts them into the options above. */
    const char *image;
    json_t *arguments;
};

/* Selects which of a key's usage figures are measured again before they are counted. */
struct freshness {
    bool sandboxes, storage;
};

/* A request borrows its strings from the JSON body. It is safe to free a zeroed request. */
struct request {
    const char *owner; /* the id of the caller's key, which new sandboxes are labelled with */
    struct create_request create;
    struct command_request command;
    struct build_request build;
    struct process_call_request process;
    struct listing_request listing;
    struct secret secret; /* the check makes it the create's first own secret */
    const char *name, *recipe, *sandbox_id, *code, *checkpoint;
    bool ends_siblings;
    const char *path, *second_path, *mode, *user;
    unsigned recursive, follow; /* odd for true */
    unsigned language;
    uint64_t port, ttl_seconds, timeout_ms, wake_flags;
    /* `shown` is a token or a sandbox id. `kind` names the token's operation, or is NULL for an
     * id. */
    const char *kind, *shown;
    struct freshness fresh;
    json_t *kept; /* the lists that the checks have made */
};

#define IN_REQUEST(member) offsetof(struct request, member)

extern const struct field create_fields[], fork_fields[], lifetime_fields[], egress_fields[],
    process_fields[], command_fields[], image_fields[];

/* Each of these functions checks the fields that were read, and fills in the library's options. */
int request_check_create(struct request *request, struct error *err);
int request_check_fork(struct request *request, struct error *err);
int request_check_lifetime(struct request *request, struct error *err);
int request_check_command(struct request *request, struct error *err);
int request_check_listing(struct request *request, struct error *err);
int request_check_run(struct request *request, struct error *err);
int request_check_secret(struct request *request, struct error *err);
int request_check_image(struct request *request, struct error *err);

void request_free(struct request *request);
