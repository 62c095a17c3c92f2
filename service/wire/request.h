/* What a caller asks of the service, as checked values. Each operation fills in its own part. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"
#include "store/spec.h"

#define SECONDS_MAX 31536000
#define OWNER_LABEL LABEL_PREFIX "owner"

/* What is asked of a new sandbox. A fork, a new lifetime or a new policy uses a part of it. */
struct create_request {
    struct dayfly_create_options options; /* whose `egress` points to the next member */
    struct dayfly_egress egress;
    uint64_t count; /* of a fork's children */

    /* The fields that do not go straight into those. */
    uint64_t persistence;
    unsigned egress_mode;
    json_t *metadata, *allow, *deny, *remove_deny;
};

struct command_request {
    struct dayfly_exec_options options; /* without its callbacks */

    /* The fields that do not go straight into those. */
    const char *line, *input;
    json_t *words, *variables;
};

/* Which of a key's figures are measured again before they are counted. */
struct freshness {
    bool sandboxes, storage;
};

/* Its text is borrowed from the body. A zeroed one can be freed. */
struct request {
    const char *owner; /* the id of the caller's key, which new sandboxes are labelled with */
    struct create_request create;
    struct command_request command;
    const char *name, *recipe, *sandbox_id, *follow;
    const char *path, *mode, *user;
    unsigned recursive; /* odd for true */
    uint64_t port, ttl_seconds, wake_flags;
    const char *kind, *shown; /* a token's operation, or NULL for an id; and that token or id */
    struct freshness fresh;
    json_t *kept; /* the lists that the checks have made */
};

#define IN_REQUEST(member) offsetof(struct request, member)

extern const struct field create_fields[], fork_fields[], lifetime_fields[], egress_fields[],
    command_fields[];

/* Each checks the fields that were read, and completes the library's options from them. */
int request_check_create(struct request *request, struct error *err);
int request_check_fork(struct request *request, struct error *err);
int request_check_lifetime(struct request *request, struct error *err);
int request_check_command(struct request *request, struct error *err);
int request_check_run(struct request *request, struct error *err);

void request_free(struct request *request);
