/* Shares the keys' stored secrets among the nodes. Each is a Nomad variable that holds it sealed. A
 * node notes the index of each variable that it has applied, and catches up with the others. */
#include <errno.h>
#include <string.h>
#include <sys/file.h>

#include "base/file.h"
#include "base/text.h"
#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"
#include "store/secrets.h"

#define SEALED "dayfly/sealed/"
#define APPLIED ".applied.json"
#define APPLIED_SIZE_MAX (64 * MIB)

/* A variable's path is SEALED, the key's id, a slash and the secret's name. */
struct place {
    char owner[KEY_ID_LENGTH + 1];
    const char *name;
};

static bool find_place(struct place *place, const char *path)
{
    const char *rest = text_after(path, SEALED) ?: "";

    text_copy(place->owner, sizeof place->owner, rest);
    place->name = text_after(rest + strlen(place->owner), "/");
    return text_is_name(place->owner, KEY_ID_LENGTH, "") &&
           secret_check_name(place->name, &(struct error){0}) == 0;
}

static int import(const char *path, const struct place *place)
{
    struct error *err = last_error();
    AUTO_JSON *variable = nomad_call("GET", NULL, "var/%s", path);
    const char *sealed = nomad_text(json_object_get(variable, "Items"), "sealed");
    AUTO_JSON *document = variable ? secrets_unseal(place->owner, place->name, sealed, err) : NULL;
    AUTO(request_free) struct request request = {0};

    TRY(document ? operation_read_request(&operations[OP_SET_SECRET], document, &request, err)
                 : -1);
    return dayfly_secret_set(place->owner, request.create.own_secrets[0]);
}

static int apply_new(json_t *applied, json_t *wanted, const char *path)
{
    json_t *index = json_object_get(wanted, path);
    struct place place;

    if (!find_place(&place, path) || json_equal(index, json_object_get(applied, path)))
        return 0;
    if (index)
        return import(path, &place) < 0 ? -1 : json_object_set(applied, path, index);
    if (dayfly_secret_remove(place.owner, place.name) < 0 && last_error()->code != ENOENT)
        return -1;
    return json_object_del(applied, path);
}

/* Returns the index of each variable, by its path. Those of revoked keys are deleted instead. */
static json_t *list_indexes(json_t *variables)
{
    AUTO_JSON *revoked = keys_ids(true);
    json_t *indexes = json_object(), *variable;
    struct place place;
    size_t number;

    json_array_foreach (variables, number, variable) {
        const char *path = nomad_text(variable, "Path");

        if (find_place(&place, path) && json_object_get(revoked, place.owner))
            nomad_done(nomad_call("DELETE", NULL, "var/%s", path));
        else if (text_after(path, SEALED))
            json_object_set(indexes, path, json_object_get(variable, "ModifyIndex"));
    }
    return indexes;
}

/* A secret that fails does not hold the others up, and is tried again the next time. */
static int apply_all(json_t *applied, json_t *wanted, const char *only)
{
    AUTO_JSON *paths = json_copy(applied);
    struct error first = {0};
    const char *path;
    json_t *unused;

    json_object_update(paths, wanted);
    json_object_foreach (paths, path, unused) {
        if ((!only || strcmp(path, only) == 0) && apply_new(applied, wanted, path) < 0 &&
            !first.code)
            first = *last_error();
    }
    if (first.code)
        *last_error() = first;
    return first.code ? -1 : 0;
}

static json_t *read_applied(int home)
{
    AUTO(blob_free) struct blob text = {0};

    if (file_read(home, APPLIED, APPLIED_SIZE_MAX, &text, last_error()) < 0)
        return last_error()->code == ENOENT ? json_object() : NULL;
    return json_parse_value(text.data, text.size, last_error());
}

/* Catches up on the variable at the path `only`, or on all if that is NULL. The variables are
 * listed under the lock, so that an older list cannot undo a newer one. */
static int sync_secrets(const char *only)
{
    struct error *err = last_error();
    AUTO_CLOSE int home = home_open(HOME_SECRETS, err);

    TRY(home);
    if (TEMP_FAILURE_RETRY(flock(home, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock the secrets");

    AUTO_JSON *applied = read_applied(home);
    AUTO_JSON *variables = applied ? nomad_call("GET", NULL, "vars?prefix=" SEALED) : NULL;
    TRY(variables ? 0 : -1);

    AUTO_JSON *wanted = list_indexes(variables);
    AUTO_JSON *before = json_copy(applied);
    int result = apply_all(applied, wanted, only);
    AUTO_FREE char *text = json_equal(applied, before) ? NULL : json_dumps(applied, 0);
    return text && file_store(home, APPLIED, text, strlen(text), err) < 0 ? -1 : result;
}

int cluster_review_secrets(json_t *variables)
{
    AUTO_CLOSE int home = home_find(HOME_SECRETS);
    AUTO_JSON *applied = read_applied(home);
    AUTO_JSON *wanted = list_indexes(variables);

    return json_equal(applied, wanted) ? 0 : sync_secrets(NULL);
}

struct variable {
    char path[sizeof SEALED + KEY_ID_LENGTH + SECRET_NAME_MAX + 1];
};

static struct variable variable_of(const struct call *call, const char *name)
{
    struct variable variable;

    text_format(variable.path, sizeof variable.path, SEALED "%s/%s", call->key.id, name);
    return variable;
}

int cluster_sync_secret(struct call *call)
{
    return sync_secrets(variable_of(call, call->request.name).path);
}

/* Brings every node that answers up to date. One that does not catches up by itself. */
static int spread(struct call *call, const char *name)
{
    peers_ask(call, OP_SYNC_SECRET, json_pack("{ss}", "name", name), NULL, NULL);
    return sync_secrets(variable_of(call, name).path);
}

int cluster_set_secret(struct call *call)
{
    struct error *err = last_error();
    const char *name = call->request.secret.name;
    AUTO_JSON *normal = secret_normalize(&call->request.secret, err);

    TRY(normal ? secrets_check_room(call->key.id, name, err) : -1);

    json_t *sealed = secrets_seal(call->key.id, normal, err);
    TRY(sealed ? 0 : -1);
    TRY(nomad_done(nomad_call("PUT", json_pack("{s{so}}", "Items", "sealed", sealed), "var/%s",
                              variable_of(call, name).path)));
    return spread(call, name);
}

/* A secret that Nomad does not know may be one that this host had before it joined. */
int cluster_remove_secret(struct call *call)
{
    const char *name = call->request.name;

    TRY(secret_check_name(name, last_error()));
    if (nomad_done(nomad_call("GET", NULL, "var/%s", variable_of(call, name).path)) < 0)
        return last_error()->code == FAULT_NOT_FOUND ? call_remove_secret(call) : -1;
    TRY(nomad_done(nomad_call("DELETE", NULL, "var/%s", variable_of(call, name).path)));
    return spread(call, name);
}
