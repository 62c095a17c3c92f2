#include "net/ceiling.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* Returns true if `wide` allows everything that `rule` does. A range does not open the private
 * ranges inside it, so it does not cover a rule for one of those. */
static bool covers(const struct rule *wide, const struct rule *rule)
{
    if (wide->port != 0 && wide->port != rule->port)
        return false;
    if (!rule->name[0])
        return !wide->name[0] && wide->range.prefix <= rule->range.prefix &&
               range_has(wide->range, rule->range.address) &&
               policy_is_private(wide->range) == policy_is_private(rule->range);
    if (strcmp(wide->name, rule->name) == 0)
        return wide->subdomains == rule->subdomains;
    return wide->subdomains && rule_matches_name(wide, rule->name, 0);
}

static bool any_covers(const struct rules *rules, const struct rule *rule)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (covers(&rules->each[i], rule))
            return true;
    }
    return false;
}

static bool admits_rule(const struct ceiling *ceiling, json_t *text)
{
    struct error ignored;
    struct rule rule;

    if (ceiling->policy.reach == REACH_NONE || !json_is_string(text) ||
        rule_parse(&rule, json_string_value(text), &ignored) < 0)
        return false;
    return (ceiling->policy.reach == REACH_PUBLIC &&
            (rule.name[0] || !policy_is_private(rule.range))) ||
           any_covers(&ceiling->policy.allow, &rule) || any_covers(&ceiling->private.allow, &rule);
}

/* A null mode counts as "public", because policy_load reads a null as that default. */
static bool admits_mode(const struct ceiling *ceiling, json_t *document)
{
    json_t *mode = json_object_get(document, "mode");
    bool public = json_is_null(mode) || strcmp(json_string_value(mode) ?: "", "public") == 0;

    return !public || ceiling->policy.reach == REACH_PUBLIC;
}

static bool admits_proxy(const struct ceiling *ceiling, json_t *proxy)
{
    if (ceiling->policy.proxy.kind != PROXY_NONE)
        return json_equal(proxy, json_object_get(ceiling->policy.document, "proxy"));
    return ceiling->allows_proxies || json_string_length(proxy) == 0;
}

static bool admits_amount(uint64_t limit, json_t *amount)
{
    uint64_t asked = (uint64_t)json_integer_value(amount);

    return limit == 0 || (asked > 0 && asked <= limit);
}

static int check_amount(json_t *document, const char *key, uint64_t limit, struct error *err)
{
    json_t *amount = json_object_get(document, key);

    if (amount && !admits_amount(limit, amount))
        return error_set(err, EACCES, "this host allows an egress %s of at most %" PRIu64, key,
                         limit);
    return 0;
}

static bool contains(json_t *list, json_t *wanted)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (json_equal(json_array_get(list, i), wanted))
            return true;
    }
    return false;
}

int ceiling_check(const struct ceiling *ceiling, json_t *document, struct error *err)
{
    json_t *rule, *proxy = json_object_get(document, "proxy");
    size_t index;

    if (!admits_mode(ceiling, document))
        return error_set(err, EACCES, "this host does not allow public egress");
    json_array_foreach (json_object_get(document, "allow"), index, rule) {
        if (!admits_rule(ceiling, rule))
            return error_set(err, EACCES, "this host does not allow egress to %s",
                             json_string_value(rule));
    }
    json_array_foreach (json_object_get(document, "remove_deny"), index, rule) {
        if (contains(json_object_get(ceiling->policy.document, "deny"), rule))
            return error_set(err, EACCES, "this host does not allow egress to %s",
                             json_string_value(rule));
    }
    if (proxy && !admits_proxy(ceiling, proxy))
        return error_set(err, EACCES, "this host does not allow a choice of proxy");
    TRY(check_amount(document, "rate", ceiling->policy.rate, err));
    return check_amount(document, "quota", ceiling->policy.quota, err);
}

/* A list may be shared with other documents, so this builds a new one instead of editing it. */
static void clamp_allowed(const struct ceiling *ceiling, json_t *document)
{
    json_t *own = ceiling->policy.document, *rule, *allow = json_array();
    size_t index;

    if (!admits_mode(ceiling, document)) {
        json_object_set(document, "mode", json_object_get(own, "mode"));
        json_array_extend(allow, json_object_get(own, "allow"));
    }
    json_array_foreach (json_object_get(document, "allow"), index, rule) {
        if (admits_rule(ceiling, rule))
            json_array_append(allow, rule);
    }
    json_object_set_new(document, "allow", allow);
}

static void add_denials(const struct ceiling *ceiling, json_t *document)
{
    json_t *rule, *deny = json_array();
    size_t index;

    json_array_extend(deny, json_object_get(document, "deny"));
    json_array_foreach (json_object_get(ceiling->policy.document, "deny"), index, rule) {
        if (!contains(deny, rule))
            json_array_append(deny, rule);
    }
    json_object_set_new(document, "deny", deny);
}

static void clamp(const struct ceiling *ceiling, json_t *document, bool whole)
{
    const struct policy *own = &ceiling->policy;
    json_t *proxy = json_object_get(document, "proxy");
    json_t *rate = json_object_get(document, "rate"), *quota = json_object_get(document, "quota");

    if (whole && !json_object_get(document, "mode"))
        json_object_set_new(document, "mode", json_string("public"));
    if (json_object_get(document, "mode"))
        clamp_allowed(ceiling, document);
    add_denials(ceiling, document);
    if ((whole || proxy) && !admits_proxy(ceiling, proxy))
        json_object_set_new(
            document, "proxy",
            json_string(json_string_value(json_object_get(own->document, "proxy")) ?: ""));
    if ((whole || rate) && !admits_amount(own->rate, rate))
        json_object_set_new(document, "rate", json_integer((json_int_t)own->rate));
    if ((whole || quota) && !admits_amount(own->quota, quota))
        json_object_set_new(document, "quota", json_integer((json_int_t)own->quota));
}

void ceiling_clamp(const struct ceiling *ceiling, json_t *document)
{
    clamp(ceiling, document, true);
}

void ceiling_clamp_change(const struct ceiling *ceiling, json_t *change)
{
    clamp(ceiling, change, false);
}
