/* What a request asks of a new sandbox, or of a policy. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* A zeroed one can be freed. Text is borrowed from the body. */
struct wish {
    const char *template_name, *snapshot;
    bool cold; /* it boots from the snapshot's disk alone */
    uint64_t count, ttl_ms;
    const char **labels;
    struct dayfly_egress egress;
    json_t *label_texts;
};

enum wish_kind {
    WISH_CREATE,
    WISH_FORK,
    WISH_EGRESS,
    WISH_LIFECYCLE,
};

/* `owner` is the id of the key whose label it gets. */
int wish_read(struct wish *wish, json_t *body, enum wish_kind kind, const char *owner,
              struct error *err);
void wish_free(struct wish *wish);

/* Appends "KEY=VALUE" for each member of an object of strings, which may be NULL. */
int wish_add_pairs(json_t *list, json_t *object, const char *field, struct error *err);
