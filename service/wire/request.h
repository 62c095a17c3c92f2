/* What a caller asks of the service, as checked values. Each operation fills in its own part. */
#pragma once

#include "base/json.h"
#include "net/secret.h"
#include "sandbox/dayfly.h"
#include "store/spec.h"

#define SECONDS_MAX 31536000

/* The labels in which a sandbox keeps its settings for the service. A copy inherits them. */
#define AUTO_WAKE_LABEL LABEL_PREFIX "auto-wake"
#define PRIVATE_PORTS_LABEL LABEL_PREFIX "private-ports"
#define PREVIEW_HOST_LABEL LABEL_PREFIX "preview-host"

/* The request for a new sandbox. A fork, a change of lifetime and a change of egress policy each
 * use a part of it. */
struct create_request {
    struct dayfly_create_options options; /* its `egress` points to the next member */
    struct dayfly_egress egress;
    uint64_t count; /* the number of children that a fork makes */
    struct dayfly_secret *own_secrets[SECRETS_MAX + 1];

    /* These fields are read first, and the request's check converts them into the options above. */
    uint64_t persistence;
    unsigned egress_mode, on_ttl;
    uint64_t auto_wake, private_ports; /* each is an enum choice */
    const char *preview_host;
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

    /* Only a staged build has these. */
    const char *id;
    json_t *parts;
    uint64_t first_line; /* of its log */
};

struct attributes_request {
    const char **changes; /* as in dayfly_write_options; or NULL */

    /* These fields are read first, and the request's check converts them into the list above. */
    json_t *typed;
    const char *removed;
};

/* A signature is the SHA-256 of a text that has a sandbox's access token in it. */
struct signature_request {
    const char *before, *after; /* the text on each side of the token */
    const char *digest;         /* in base64, without padding */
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
    struct attributes_request attributes;
    struct signature_request signature;
    struct secret secret; /* the check makes it the create's first own secret */
    const char *name, *recipe, *sandbox_id, *code, *checkpoint, *token;
    bool ends_siblings;
    const char *path, *second_path, *mode, *user;
    unsigned recursive, follow; /* odd for true */
    unsigned language;
    uint64_t port, ttl_seconds, timeout_ms, watcher;
    uint64_t hibernate_flags, wake_flags, wake_ttl_seconds;
    /* `shown` is a token or a sandbox id. `kind` names the token's operation, or is NULL for an
     * id. */
    const char *kind, *shown;
    struct freshness fresh;
    json_t *kept; /* the lists that the checks have made */
};

#define IN_REQUEST(member) offsetof(struct request, member)

extern const struct field create_fields[], fork_fields[], lifetime_fields[], egress_fields[],
    process_fields[], command_fields[], image_fields[], signature_fields[];

/* Each of these functions checks the fields that were read, and fills in the library's options. */
int request_check_create(struct request *request, struct error *err);
int request_check_fork(struct request *request, struct error *err);
int request_check_lifetime(struct request *request, struct error *err);
int request_check_command(struct request *request, struct error *err);
int request_check_variables(struct request *request, struct error *err);
int request_check_attributes(struct request *request, struct error *err);
int request_check_listing(struct request *request, struct error *err);
int request_check_run(struct request *request, struct error *err);
int request_check_secret(struct request *request, struct error *err);
int request_check_image(struct request *request, struct error *err);

void request_free(struct request *request);
