/* Joins the cluster, and shares the API keys among the nodes through Nomad's variables. A key is
 * only ever created and then revoked, so a node and Nomad each just add what the other has. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "service/broker/quota.h"
#include "service/nomad/cluster.h"
#include "service/nomad/kills.h"
#include "service/nomad/peers.h"
#include "service/nomad/sidecar_process.h"
#include "service/wire/listener.h"
#include "store/keyring.h"
#include "store/location.h"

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

static int publish_key(const char *id)
{
    struct key key;

    TRY(keys_find(id, &key, last_error()));

    AUTO_JSON *document = key_document(&key);
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);
    return put_variable(KEYS, id, "key", text);
}

static int import_key(const char *id)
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

/* Calls `act` for each of `ids` that is in neither `known` nor `revoked`. It goes on after a
 * failure, and reports the first one. */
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

/* Revokes keys on this node first, so that revocations take effect even while Nomad refuses
 * writes. */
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
    failed |= cluster_review_secrets(variables);
    failed |= for_each_new(revoked_here, revoked, NULL, revoke_there);
    json_object_update(revoked, revoked_here);
    failed |= for_each_new(theirs, ours, revoked, import_key);
    return failed | for_each_new(ours, theirs, revoked, publish_key);
}

static bool can_reach_nomad(void)
{
    return nomad_done(nomad_call("GET", NULL, "vars?prefix=dayfly/secret")) == 0;
}

/* A node makes no first API key, because the key would be printed into Nomad's logs. */
static int join(const char *url, struct error *err)
{
    (void)url;
    TRY(routing_open(err));
    TRY(cluster_open_templates(err));
    TRY(sidecar.start(&sidecar, err));
    if (nomad_ask_self() < 0 || !can_reach_nomad())
        return error_wrap(err, "cannot join the cluster");
    TRY(keyring_adopt(cluster.id_key, err));
    share(); /* share_keys retries whatever fails here, and reports it */
    return 0;
}

static void share_keys(void)
{
    for (bool failing = false;; sleep(SHARE_EVERY_SECONDS)) {
        bool failed = share() < 0;

        if (failed && !failing)
            log_warning("cannot share the API keys, secrets and kills: %s", dayfly_error_message());
        failing = failed;
    }
}

static const struct placement placement = {
    .start = join,
    .children = {&sidecar, &(struct child){share_keys, .calls = -1}},
    .handlers = {[OP_RUN] = cluster_create,
                 [OP_CREATE] = cluster_create,
                 [OP_FORK] = cluster_fork,
                 [OP_FORK_TREE] = cluster_fork,
                 [OP_KILL] = cluster_kill,
                 [OP_REMOVE_SNAPSHOT] = cluster_remove_snapshot,
                 [OP_REMOVE_TEMPLATE] = cluster_remove_template,
                 [OP_SET_SECRET] = cluster_set_secret,
                 [OP_REMOVE_SECRET] = cluster_remove_secret,
                 [OP_SYNC_SECRET] = cluster_sync_secret,
                 [OP_LEND] = cluster_lend,
                 [OP_PULL_TEMPLATE] = cluster_pull_template},
    .route = cluster_route,
    .wake = cluster_wake,
    .can_wake = can_reach_nomad,
    .claim = quota_claim_among_nodes,
    .ask_nodes = peers_ask,
    .borrow = cluster_borrow,
    .list_others = cluster_list,
    .fetch_template = cluster_fetch_template,
    .can_fetch_template = cluster_can_fetch_template,
    .share_template = cluster_share_template,
    .take_berths = cluster_take_berths,
    .loans = &cluster.loans,
};

const struct flag cluster_flags[] = {
    {"nomad", FLAG_TEXT, &cluster.nomad_url, "URL",
     "of this host's Nomad client, to join a cluster"},
    {"store", FLAG_TEXT, &cluster.store_url, "URL",
     "the folder that a cluster's forks and templates go through"},
    {"peer-port", FLAG_COUNT, &cluster.peer_port, "PORT",
     "on which its nodes call each other (default 7879)"},
    {"allow-open-nomad", FLAG_SWITCH, &cluster.allows_open_nomad, NULL,
     "join even if anyone can read the cluster's key there"},
    {0},
};

int cluster_choose(struct error *err)
{
    static char nomad[URL_SIZE], store[LOCATION_URL_MAX + 1];
    const char *nomad_url = cluster.nomad_url, *store_url = cluster.store_url;
    struct location location;

    if (!nomad_url)
        return store_url ? error_set(err, EINVAL, "--store is for a cluster, so it needs --nomad")
                         : 0;
    if (strchr(nomad_url, '@'))
        return error_set(err, EINVAL, "--nomad takes no credentials; set NOMAD_TOKEN");
    TRY(listener_clean_url(nomad_url, nomad, err));
    cluster.nomad_url = nomad;
    settings.placement = &placement;
    if (cluster.peer_port < IPPORT_RESERVED || cluster.peer_port > UINT16_MAX)
        return error_set(err, EINVAL, "--peer-port takes a port from %d to %d", IPPORT_RESERVED,
                         UINT16_MAX);
    if (!store_url)
        return 0;

    size_t length = strlen(store_url);
    if (!text_format(store, sizeof store - HOME_NAME_MAX, "%s%s", store_url,
                     length > 0 && store_url[length - 1] == '/' ? "" : "/"))
        return error_set(err, EINVAL, "--store is too long");
    if (location_parse(&location, store, "any", err) < 0)
        return error_wrap(err, "--store");
    store[strlen(store) - 1] = '\0';
    cluster.store_url = store;
    return 0;
}
