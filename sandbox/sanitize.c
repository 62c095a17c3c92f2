#include "sandbox/sanitize.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "net/domains.h"
#include "net/policy.h"

#define PROXY_TEXT_SIZE (HOST_NAME_SIZE + sizeof "socks5://:65535")

/* Omits the user as well as the password, because the user may be a token. */
static void describe_without_login(const struct proxy *proxy, char text[PROXY_TEXT_SIZE])
{
    struct proxy bare = *proxy;

    bare.user[0] = '\0';
    proxy_describe(&bare, text, PROXY_TEXT_SIZE);
}

static int drop_login(struct manifest *manifest, const struct progress *progress, struct error *err)
{
    const char *url = json_get_string(manifest->policy, "proxy");
    char bare[PROXY_TEXT_SIZE];
    struct proxy proxy;

    if (!url || !strchr(url, '@'))
        return 0;
    TRY(proxy_parse(&proxy, url, err));
    describe_without_login(&proxy, bare);
    if (json_object_set_new(manifest->policy, "proxy", json_string(bare)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    progress_say(progress, "the user and the password of its proxy %s stay on this host", bare);
    return 0;
}

/* Zeroes the secret part of the source's id, but keeps the format of an id, which every release
 * expects. */
static int shorten_source(struct manifest *manifest, struct error *err)
{
    char id[] = "00000000-0000-0000-0000-000000000000";

    memcpy(id, manifest->source, SHORT_ID_LENGTH);
    if (json_object_set_new(manifest->document, "source", json_string(id)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    manifest->source = json_get_string(manifest->document, "source");
    return 0;
}

int sanitize_outgoing(struct manifest *manifest, const struct progress *progress, struct error *err)
{
    TRY(shorten_source(manifest, err));
    if (json_object_del(manifest->policy, "secrets") == 0)
        progress_say(progress, "its secrets stay on this host");
    return drop_login(manifest, progress, err);
}

static bool is_private(const struct rule *rule)
{
    if (!rule->name[0])
        return policy_is_private(rule->range);
    return rule->subdomains ? subdomains_can_be_private(rule->name) : name_is_private(rule->name);
}

/* This relies on the parsed rules being in the same order as those in the document. */
static bool drop_private_rules(const struct policy *policy, const struct progress *progress)
{
    json_t *texts = json_object_get(policy->document, "allow");
    size_t kept = 0;

    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct rule *rule = &policy->allow.each[i];
        char text[RULE_TEXT_SIZE];

        if (!is_private(rule)) {
            kept++;
            continue;
        }
        rule_format(rule, text);
        progress_say(progress, "dropped its rule that allows the private %s %s",
                     rule->name[0] ? "name" : "address", text);
        json_array_remove(texts, kept);
    }
    return kept < policy->allow.count;
}

/* Reports the public rules that are dropped. drop_private_rules has reported the private ones. */
static void name_public_rules(const struct policy *policy, const struct progress *progress)
{
    for (size_t i = 0; i < policy->allow.count; i++) {
        char text[RULE_TEXT_SIZE];

        if (is_private(&policy->allow.each[i]))
            continue;
        rule_format(&policy->allow.each[i], text);
        progress_say(progress, "dropped its rule that allows %s, along with its proxy", text);
    }
}

static int drop_proxy(const struct policy *policy, json_t *change, const struct progress *progress,
                      struct error *err)
{
    bool cuts_off = !json_object_get(change, "proxy") && !json_object_get(change, "mode");
    char bare[PROXY_TEXT_SIZE];

    if (policy->proxy.kind == PROXY_NONE)
        return 0;
    json_object_del(policy->document, "proxy");
    if (cuts_off) {
        name_public_rules(policy, progress);
        json_object_del(policy->document, "allow");
        if (json_object_set_new(policy->document, "mode", json_string("none")) < 0)
            return error_set(err, ENOMEM, "out of memory");
    }
    describe_without_login(&policy->proxy, bare);
    progress_say(
        progress, "dropped its proxy %s%s", bare,
        cuts_off ? ", so it has no egress: give a sandbox --proxy together with --allow or --egress"
                 : "");
    return 1;
}

static bool drop_own_labels(json_t *labels, const struct progress *progress)
{
    size_t before = json_object_size(labels);
    const char *key;
    json_t *value;
    void *next;

    json_object_foreach_safe(labels, next, key, value)
    {
        if (!text_after(key, LABEL_PREFIX))
            continue;
        progress_say(progress, "dropped its label %s, which is the service's to give", key);
        json_object_del(labels, key);
    }
    return json_object_size(labels) < before;
}

int sanitize_policy(json_t *document, json_t *change, const struct progress *progress,
                    struct error *err)
{
    AUTO(policy_free) struct policy policy = {0};

    TRY(policy_load(&policy, document, err));

    bool had_secrets = json_object_del(document, "secrets") == 0;
    bool had_private_rules = drop_private_rules(&policy, progress);
    int had_proxy = drop_proxy(&policy, change, progress, err);
    return had_proxy < 0 ? -1 : had_secrets || had_private_rules || had_proxy;
}

int sanitize_incoming(struct manifest *manifest, json_t *change, const struct progress *progress,
                      struct error *err)
{
    int changed = sanitize_policy(manifest->policy, change, progress, err);

    TRY(changed);
    if (!drop_own_labels(manifest->spec.labels, progress) && !changed)
        return 0;
    progress_say(progress, "--trust keeps all that a snapshot brings");
    return 1;
}

/* The service names an API key's snapshots "ID.NAME". */
int sanitize_check_name(const char *name, struct error *err)
{
    AUTO_CLOSE int keys = home_find_entry(HOME_SERVICE, "keys");
    char id[HOME_NAME_MAX + 1];

    text_format(id, sizeof id, "%.*s", (int)strcspn(name, "."), name);
    if (keys < 0 || !strchr(name, '.') || !folder_has(keys, id))
        return 0;
    error_record(err, EPERM, "its name \"%s\" would give it to the API key %s", name, id);
    return error_hint(err, "choose its name with --name");
}
