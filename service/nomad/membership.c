/* Joining, and the API keys that all nodes share through Nomad's variables. A key is only ever made
 * and then revoked, so each side simply takes in what the other knows. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "service/nomad/cluster.h"
#include "service/nomad/kills.h"
#include "service/nomad/nomad.h"
#include "service/nomad/routing.h"
#include "service/nomad/sidecar_process.h"

#define KEYS "dayfly/keys/"
#define REVOKED "dayfly/revoked/"
#define SHARE_EVERY_SECONDS 2

/* Returns an object whose keys are the ids under that prefix. */
static json_t *ids_under(json_t *variables, const char *prefix)
{
    json_t *ids = json_object();

    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *id = text_after(nomad_text(json_array_get(variables, i), "Path"), prefix);

        if (id && text_is_name(id, KEY_ID_LENGTH, ""))
            json_object_set_new(ids, id, json_true());
    }
    return ids;
}

static int put_variable(const char *prefix, const char *id, const char *item, const char *value)
{
    return nomad_done(
        nomad_call("PUT", json_pack("{s{ss}}", "Items", item, value), "var/%s%s", prefix, id));
}

static int publish(const char *id)
{
    struct key key;

    TRY(keys_find(id, &key, last_error()));

    AUTO_JSON *document = key_document(&key);
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);
    return put_variable(KEYS, id, "key", text);
}

static int take_in(const char *id)
{
    AUTO_JSON *variable = nomad_call("GET", NULL, "var/" KEYS "%s", id);
    const char *text = nomad_text(json_object_get(variable, "Items"), "key");
    struct key key;

    if (!variable)
        return -1;
    if (key_parse(&key, text, strlen(text), last_error()) < 0 || strcmp(key.id, id) != 0)
        return error_set(last_error(), EINVAL, "Nomad's variable " KEYS "%s is no key", id);
    return keys_add(&key, last_error());
}

static int revoke_here(const char *id)
{
    return keys_revoke_id(id, last_error());
}

static int revoke_there(const char *id)
{
    TRY(put_variable(REVOKED, id, "version", "1"));
    return nomad_done(nomad_call("DELETE", NULL, "var/" KEYS "%s", id));
}

/* For each of `ids` that neither of the others has. One that fails holds no other up. */
static int for_each_new(json_t *ids, json_t *known, json_t *revoked, int (*act)(const char *id))
{
    struct error first = {0};
    const char *id;
    json_t *unused;

    json_object_foreach (ids, id, unused) {
        if (!json_object_get(known, id) && !json_object_get(revoked, id) && act(id) < 0 &&
            !first.code)
            first = *last_error();
    }
    if (first.code)
        *last_error() = first;
    return first.code ? -1 : 0;
}

/* Revocations here come first, and also while Nomad takes no writes. */
static int share(void)
{
    AUTO_JSON *variables = nomad_call("GET", NULL, "vars?prefix=dayfly/");
    AUTO_JSON *theirs = ids_under(variables, KEYS);
    AUTO_JSON *revoked = ids_under(variables, REVOKED);
    AUTO_JSON *ours = keys_ids(false);
    AUTO_JSON *revoked_here = keys_ids(true);

    if (!variables)
        return -1;

    int failed = for_each_new(revoked, revoked_here, NULL, revoke_here);
    failed |= kills_carry_out(variables);
    failed |= for_each_new(revoked_here, revoked, NULL, revoke_there);
    json_object_update(revoked, revoked_here);
    failed |= for_each_new(theirs, ours, revoked, take_in);
    return failed | for_each_new(ours, theirs, revoked, publish);
}

int cluster_join(struct error *err)
{
    TRY(routing_open(err));
    TRY(sidecar_start(err));
    if (nomad_ask_self() < 0 || !cluster_is_in_touch()) {
        *err = *last_error();
        return error_wrap(err, "cannot join the cluster");
    }
    share(); /* what fails is tried again, and reported then */
    return 0;
}

bool cluster_is_in_touch(void)
{
    return nomad_done(nomad_call("GET", NULL, "vars?prefix=dayfly/secret")) == 0;
}

void cluster_share_keys(void)
{
    for (bool failing = false;; sleep(SHARE_EVERY_SECONDS)) {
        bool failed = share() < 0;

        if (failed && !failing)
            log_warning("cannot share the API keys and kills: %s", dayfly_error_message());
        failing = failed;
    }
}
