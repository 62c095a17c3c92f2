#include "service/nomad/nomad.h"

#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "service/broker/settings.h"
#include "service/nomad/sidecar/protocol.h"
#include "service/nomad/sidecar_process.h"
#include "store/nameless.h"

/* This is longer than the sidecar's own timeout for Nomad. */
#define TIMEOUT_MS 100000

struct cluster cluster = {.peer_port = 7879};

static json_t *ask(json_t *request, json_t *body)
{
    AUTO(link_close) struct link link = LINK_INIT;
    AUTO_JSON *owned = body;
    struct error *err = last_error();

    if (sidecar_ask(&link, request, TIMEOUT_MS, err) < 0)
        return NULL;
    /* Ignore a failure to send, because the sidecar may already have sent a refusal. */
    link_send_json(&link, LINK_BODY, json_incref(owned), err);
    if (link_receive(&link, NOMAD_ANSWER_MAX, err) < 0)
        error_record(err, FAULT_UNREACHABLE, "dayfly-sidecar does not answer");
    else if (link.kind != LINK_END)
        link_fault(&link, err);
    else
        return link.size ? json_parse_value(link.data, link.size, err) : json_null();
    return NULL;
}

json_t *nomad_call(const char *method, json_t *body, const char *format, ...)
{
    char path[KIB];
    va_list args;

    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return ask(json_pack("{ss ss ss}", "op", "nomad", "method", method, "path", path), body);
}

int nomad_done(json_t *answer)
{
    AUTO_JSON *owned = answer;

    return owned ? 0 : -1;
}

const char *nomad_text(json_t *object, const char *key)
{
    return json_get_string(object, key) ?: "";
}

/* The library takes secrets as files. Returns the path of a new one in memory, or NULL. */
static const char *keep_in_memory(const char *text)
{
    int fd = nameless_make_in_memory(last_error());
    char *path;

    if (fd >= 0 && io_pwrite(fd, text, strlen(text), 0) == 0 &&
        asprintf(&path, "/proc/self/fd/%d", fd) >= 0)
        return path;
    error_record_errno(last_error(), "cannot keep a secret in memory");
    return NULL;
}

int nomad_ask_self(void)
{
    AUTO_JSON *self = ask(json_pack("{ss}", "op", "self"), NULL);
    const char *digits = nomad_text(self, "id_key"), *store_key = nomad_text(self, "store_key");
    size_t size = 0;

    if (!self)
        return -1;
    text_copy(cluster.node_id, sizeof cluster.node_id, nomad_text(self, "id"));
    text_copy(settings.node_name, sizeof settings.node_name, nomad_text(self, "name"));
    text_make_printable(settings.node_name, strlen(settings.node_name));
    sodium_hex2bin(cluster.id_key, SECRET_SIZE, digits, strlen(digits), NULL, &size, NULL);
    if (size != SECRET_SIZE || strlen(store_key) != strlen(digits))
        return error_set(last_error(), FAULT_INTERNAL, "dayfly-sidecar is of another release");
    cluster.templates = (struct dayfly_transfer_options){sizeof cluster.templates,
                                                         .credentials_cache = keep_in_memory("")};
    cluster.loans = cluster.templates;
    cluster.loans.flags = DAYFLY_TRANSFER_TRUST;
    cluster.loans.key_file = keep_in_memory(store_key);
    return cluster.loans.credentials_cache && cluster.loans.key_file ? 0 : -1;
}

static int read_nodes(struct nodes *nodes, json_t *listed)
{
    size_t count = json_array_size(listed);

    nodes_free(nodes);
    if (count > NODES_MAX)
        return error_set(last_error(), FAULT_INTERNAL, "a cluster has at most %d nodes", NODES_MAX);
    if (!(nodes->each = calloc(count + 1, sizeof *nodes->each)))
        return error_errno(last_error(), "cannot list the nodes");
    for (size_t i = 0; i < count; i++) {
        json_t *one = json_array_get(listed, i);
        struct node *node = &nodes->each[nodes->count];

        text_copy(node->id, sizeof node->id, nomad_text(one, "ID"));
        text_copy(node->name, sizeof node->name, nomad_text(one, "Name"));
        text_make_printable(node->name, strlen(node->name));
        text_copy(node->address, sizeof node->address, nomad_text(one, "Address"));
        node->up = strcmp(nomad_text(one, "Status"), "ready") == 0;
        nodes->count += text_is_name(node->id, sizeof node->id, "-") &&
                        text_is_name(node->address, sizeof node->address, ".:-");
    }
    return 0;
}

int nodes_list(struct nodes *nodes)
{
    /* "dayfly" in Meta and Meta.dayfly == "true" */
    AUTO_JSON *listed = nomad_call("GET", NULL, "nodes?filter=%s",
                                   "%22dayfly%22+in+Meta+and+Meta.dayfly+%3D%3D+%22true%22");

    return listed ? read_nodes(nodes, listed) : -1;
}

void nodes_free(struct nodes *nodes)
{
    free(nodes->each);
    *nodes = (struct nodes){0};
}

const struct node *nodes_find(const struct nodes *nodes, const char *id)
{
    for (size_t i = 0; i < nodes->count; i++) {
        if (strcmp(nodes->each[i].id, id) == 0)
            return &nodes->each[i];
    }
    return NULL;
}

bool node_is_self(const struct node *node)
{
    return strcmp(node->id, cluster.node_id) == 0;
}
