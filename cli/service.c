/* The verbs that start the HTTP service and manage its keys. */
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"
#include "store/home.h"
#include "store/keys.h"

static struct key key = {KEY_DEFAULTS};

/* Executes one of the service's programs in place of this process. The slot before `arguments` held
 * the verb's name, and is reused as argv[0]. */
static int become(const char *program, char **arguments)
{
    char path[PATH_MAX];

    installed_path(program, path);
    arguments[-1] = path;
    execv(path, arguments - 1);
    return error_errno(last_error(), "cannot start %s", path);
}

static int serve(char **arguments)
{
    return become("bin/dayflyd", arguments);
}

static int browse(char **arguments)
{
    return become(INSTALLED_HELPER("browse"), arguments);
}

const struct verb verb_serve = {"serve", NULL, serve, "Offer sandboxes over HTTP"};
const struct verb verb_browse = {"browse", NULL, browse,
                                 "Watch and drive a browser in a fresh sandbox"};

static int create(char **operands)
{
    char text[KEY_TEXT_SIZE];

    TRY(home_check_name(operands[0], "key", last_error()));
    text_copy(key.name, sizeof key.name, operands[0]);
    key.storage_bytes_max = MIN(key.storage_bytes_max, INT64_MAX); /* "none" must fit in JSON */
    TRY(keys_create(&key, text, last_error()));
    puts(text);
    return EXIT_SUCCESS;
}

const struct verb verb_key_create = {
    "key create",
    "NAME",
    create,
    "Make a key for the HTTP service, and print it",
    "dayfly key create ci --max-sandboxes 20",
    "Only a hash is stored, so the key cannot be shown again. It works at once.",
    (const struct flag[]){
        {"max-sandboxes", FLAG_COUNT, &key.sandboxes_max, "N",
         "with the hibernated ones (default 100)"},
        {"max-snapshots", FLAG_COUNT, &key.snapshots_max, "N", "(default 100)"},
        {"max-memory", FLAG_SIZE, &key.memory_mib_max, "SIZE",
         "of its awake sandboxes together (default 64G)"},
        {"max-storage", FLAG_BYTES, &key.storage_bytes_max, "BYTES",
         "that its sandboxes and snapshots take, or none (default 100G)"},
        {"admin", FLAG_SWITCH, &key.admin, NULL,
         "it may build templates, and so read any file of the host"},
        {0},
    },
};

static struct key quotas;

static int update(char **operands)
{
    if (!quotas.sandboxes_max && !quotas.snapshots_max && !quotas.memory_mib_max &&
        !quotas.storage_bytes_max)
        return verb_refuse("name a quota to change");
    quotas.storage_bytes_max = MIN(quotas.storage_bytes_max, INT64_MAX);
    return keys_set_quotas(operands[0], &quotas, last_error());
}

const struct verb verb_key_update = {
    "key update",
    "NAME",
    update,
    "Change the quotas of a key",
    "dayfly key update ci --max-storage 500G",
    "The others stay as they are. In a cluster, run it on each node.",
    (const struct flag[]){
        {"max-sandboxes", FLAG_COUNT, &quotas.sandboxes_max, "N", "with the hibernated ones"},
        {"max-snapshots", FLAG_COUNT, &quotas.snapshots_max, "N", "how many it may keep"},
        {"max-memory", FLAG_SIZE, &quotas.memory_mib_max, "SIZE",
         "of its awake sandboxes together"},
        {"max-storage", FLAG_BYTES, &quotas.storage_bytes_max, "BYTES",
         "that its sandboxes and snapshots take, or none"},
        {0},
    },
};

static int list_one(json_t *one)
{
    uint64_t storage = (uint64_t)json_get_integer(one, "max_storage_bytes");

    if (wants_json)
        return listing_add_json(json_incref(one));
    return listing_add_row("%-20s %-9s %9lld %9lld  %-5s %8s %8s\n", json_get_string(one, "name"),
                           json_get_string(one, "id"), json_get_integer(one, "max_sandboxes"),
                           json_get_integer(one, "max_snapshots"),
                           json_get_bool(one, "admin") ? "yes" : "no",
                           brief_bytes((uint64_t)json_get_integer(one, "max_memory_mb") * MIB).text,
                           storage == INT64_MAX ? "none" : brief_bytes(storage).text);
}

static int list(char **operands)
{
    AUTO_JSON *keys = keys_list(last_error());

    (void)operands;
    listing_begin("%-20s %-9s %9s %9s  %-5s %8s %8s\n", "NAME", "ID", "SANDBOXES", "SNAPSHOTS",
                  "ADMIN", "MEMORY", "STORAGE");
    for (size_t i = 0; i < json_array_size(keys); i++)
        list_one(json_array_get(keys, i));
    return listing_end(keys ? 0 : -1);
}

const struct verb verb_key_ls = {
    "key ls",
    "",
    list,
    "List the HTTP service's keys and their quotas",
    "dayfly key ls",
    .flags = json_flags,
};

static int remove_secret(void *owner, const struct dayfly_secret *secret)
{
    if (dayfly_secret_remove(owner, secret->name) < 0)
        verb_report_failure();
    return 0;
}

/* A revoked key's sandboxes run on, and its owner could no longer take its secrets from them. */
static int revoke_one(const char *name)
{
    const char *id;
    json_t *unused;

    TRY(keys_revoke(name, last_error()));

    AUTO_JSON *revoked = keys_ids(true);
    json_object_foreach (revoked, id, unused) {
        AUTO_CLOSE int secrets = home_find_entry(HOME_SECRETS, id);

        TRY(secrets < 0 ? 0 : dayfly_secret_list(id, remove_secret, (void *)id));
    }
    return 0;
}

static int revoke_each(char **operands)
{
    return do_each(operands, revoke_one);
}

const struct verb verb_key_revoke = {
    "key revoke",
    "NAME...",
    revoke_each,
    "Make keys, and their preview and browser URLs, stop working",
    "dayfly key revoke ci",
    "Calls that have begun go on, and so do the key's sandboxes, until their TTL ends. To end "
    "them:\n"
    "  dayfly kill $(dayfly ls -q --label dayfly/owner=ID)",
};
