/* The verbs that start the HTTP service, and keep its keys. */
#include <stdio.h>

#include "base/text.h"
#include "cli/cli.h"
#include "sandbox/api.h"
#include "store/home.h"
#include "store/keys.h"

static struct key key = {KEY_DEFAULT_QUOTAS};
static bool wants_json;

/* The word before the arguments was the verb. */
static int serve(char **arguments)
{
    char path[PATH_MAX];

    installed_path("bin/dayflyd", path);
    arguments[-1] = path;
    execv(path, arguments - 1);
    error_record_errno(last_error(), "cannot start %s", path);
    return fail_with_library_error();
}

const struct verb verb_serve = {
    "serve",
    "Offer sandboxes over HTTP",
    .takes_everything = true,
    .run = serve,
};

static int create(char **operands)
{
    char text[KEY_TEXT_SIZE];

    if (home_check_name(operands[0], "key", last_error()) < 0)
        return fail_with_library_error();
    text_copy(key.name, sizeof key.name, operands[0]);
    key.storage_bytes_max = MIN(key.storage_bytes_max, INT64_MAX); /* "none" must fit in JSON */
    if (keys_create(&key, text, last_error()) < 0)
        return fail_with_library_error();
    puts(text);
    return EXIT_SUCCESS;
}

const struct verb verb_key_create = {
    "key create",
    "Make a key for the HTTP service, and print it",
    "NAME",
    "Only a hash is stored, so the key cannot be shown again. It works at once.",
    "dayfly key create ci --max-sandboxes 20",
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
    .least = 1,
    .most = 1,
    .run = create,
};

static struct key quotas;

static int update(char **operands)
{
    if (!quotas.sandboxes_max && !quotas.snapshots_max && !quotas.memory_mib_max &&
        !quotas.storage_bytes_max)
        return fail_with_usage(&verb_key_update, "name a quota to change");
    quotas.storage_bytes_max = MIN(quotas.storage_bytes_max, INT64_MAX);
    return keys_set_quotas(operands[0], &quotas, last_error()) < 0 ? fail_with_library_error()
                                                                   : EXIT_SUCCESS;
}

const struct verb verb_key_update = {
    "key update",
    "Change the quotas of a key",
    "NAME",
    "The others stay as they are. In a cluster, run it on each node.",
    "dayfly key update ci --max-storage 500G",
    (const struct flag[]){
        {"max-sandboxes", FLAG_COUNT, &quotas.sandboxes_max, "N", "with the hibernated ones"},
        {"max-snapshots", FLAG_COUNT, &quotas.snapshots_max, "N", "how many it may keep"},
        {"max-memory", FLAG_SIZE, &quotas.memory_mib_max, "SIZE",
         "of its awake sandboxes together"},
        {"max-storage", FLAG_BYTES, &quotas.storage_bytes_max, "BYTES",
         "that its sandboxes and snapshots take, or none"},
        {0},
    },
    .least = 1,
    .most = 1,
    .run = update,
};

static void print_key(json_t *one)
{
    uint64_t memory_mib = (uint64_t)json_integer_value(json_object_get(one, "max_memory_mb"));
    uint64_t storage = (uint64_t)json_integer_value(json_object_get(one, "max_storage_bytes"));

    printf("%-20s %-9s %9lld %9lld  %-5s %8s %8s\n",
           json_string_value(json_object_get(one, "name")),
           json_string_value(json_object_get(one, "id")),
           json_integer_value(json_object_get(one, "max_sandboxes")),
           json_integer_value(json_object_get(one, "max_snapshots")),
           json_is_true(json_object_get(one, "admin")) ? "yes" : "no",
           brief_bytes(memory_mib * MIB).text,
           storage == INT64_MAX ? "none" : brief_bytes(storage).text);
}

static int list(char **operands)
{
    AUTO_JSON *keys = keys_list(last_error());
    size_t index;
    json_t *one;

    (void)operands;
    if (!keys)
        return fail_with_library_error();
    if (wants_json) {
        print_json(json_incref(keys));
        return EXIT_SUCCESS;
    }
    printf("%-20s %-9s %9s %9s  %-5s %8s %8s\n", "NAME", "ID", "SANDBOXES", "SNAPSHOTS", "ADMIN",
           "MEMORY", "STORAGE");
    json_array_foreach (keys, index, one)
        print_key(one);
    return EXIT_SUCCESS;
}

const struct verb verb_key_ls = {
    "key ls",
    "List the HTTP service's keys and their quotas",
    "",
    .example = "dayfly key ls",
    .flags = (const struct flag[]){{"json", FLAG_SWITCH, &wants_json, NULL, "print JSON"}, {0}},
    .run = list,
};

static int revoke_one(const char *name)
{
    return keys_revoke(name, last_error());
}

static int revoke_each(char **operands)
{
    return do_each(operands, revoke_one);
}

const struct verb verb_key_revoke = {
    "key revoke",
    "Make keys, and their preview and browser URLs, stop working",
    "NAME...",
    "Calls that have begun go on, and so do the key's sandboxes, until their TTL ends. To end "
    "them:\n"
    "  dayfly kill $(dayfly ls -q --label dayfly/owner=ID)",
    "dayfly key revoke ci",
    .least = 1,
    .run = revoke_each,
};
