/* What a request asks of a new sandbox, or of a policy. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* A zeroed one can be freed. Text is borrowed from the body. */
struct create_request {
    const char *template_name, *snapshot;
    bool cold; /* it boots from the snapshot's disk alone */
    uint64_t count, ttl_ms;
    const char **labels;
    struct dayfly_egress egress;
    json_t *label_texts;
};

enum request_kind {
    REQUEST_CREATE,
    REQUEST_FORK,
    REQUEST_EGRESS,
    REQUEST_LIFECYCLE,
};

/* `owner` is the id of the key whose label it gets. */
int create_request_read(struct create_request *request, json_t *body, enum request_kind kind,
                        const char *owner, struct error *err);
void create_request_free(struct create_request *request);

/* Appends "KEY=VALUE" for each member of an object of strings, which may be NULL. */
int create_request_add_pairs(json_t *list, json_t *object, const char *field, struct error *err);
