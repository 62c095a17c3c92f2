#include "net/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/document.h"
#include "base/file.h"
#include "base/io.h"

/* No rule can allow these ranges. */
static const struct range closed_ranges[] = {
    {IPV4(0, 0, 0, 0), 8},
    {IPV4(127, 0, 0, 0), 8},
    {IPV4(224, 0, 0, 0), 3}, /* multicast, reserved and broadcast */
    {ROUTER_ADDRESS & ~3U, LINK_PREFIX},
};

/* A rule allows addresses in one of these ranges only if the rule lies inside that range. */
static const struct range private_ranges[] = {
    {IPV4(10, 0, 0, 0), 8},       {IPV4(172, 16, 0, 0), 12},
    {IPV4(192, 168, 0, 0), 16},   {IPV4(100, 64, 0, 0), 10}, /* shared, and Alibaba's metadata */
    {IPV4(169, 254, 0, 0), 16},   /* link-local, and most clouds' metadata */
    {IPV4(168, 63, 129, 16), 32}, /* Azure's host services */
    {IPV4(192, 0, 0, 0), 24},     /* protocol assignments, and Oracle's metadata */
    {IPV4(198, 18, 0, 0), 15},    /* benchmarks */
};

struct document {
    unsigned mode;
    json_t *allow, *deny;
    const char *proxy, *pool, *secrets;
    uint64_t rate, quota;
};

static const char *const modes[] = {"public", "none", "allow", NULL};

static const struct field document_fields[] = {
    {"mode", FIELD_CHOICE, offsetof(struct document, mode), .choices = modes},
    {"allow", FIELD_STRINGS, offsetof(struct document, allow), .max = POLICY_RULES_MAX},
    {"deny", FIELD_STRINGS, offsetof(struct document, deny), .max = POLICY_RULES_MAX},
    {"proxy", FIELD_STRING, offsetof(struct document, proxy), .max = 2 * KIB},
    {"rate", FIELD_NUMBER, offsetof(struct document, rate), .max = INT64_MAX},
    {"quota", FIELD_NUMBER, offsetof(struct document, quota), .max = INT64_MAX},
    {"pool", FIELD_STRING, offsetof(struct document, pool), .max = KIB},
    {"secrets", FIELD_STRING, offsetof(struct document, secrets), .max = POLICY_SIZE_MAX},
    {0},
};

static int read_rules(struct rules *rules, json_t *list, size_t *addresses, struct error *err)
{
    rules->each = calloc(json_array_size(list) + 1, sizeof *rules->each);
    if (!rules->each)
        return error_errno(err, "cannot hold the rules");
    for (; rules->count < json_array_size(list); rules->count++) {
        struct rule *rule = &rules->each[rules->count];

        TRY(rule_parse(rule, json_string_value(json_array_get(list, rules->count)), err));
        if (!rule->name[0] && ++*addresses > POLICY_ADDRESS_RULES_MAX)
            return error_set(err, EINVAL, "a policy has at most %d address rules",
                             POLICY_ADDRESS_RULES_MAX);
    }
    return 0;
}

bool policy_is_private(struct range range)
{
    for (size_t i = 0; i < ARRAY_LEN(private_ranges); i++) {
        if (range.prefix >= private_ranges[i].prefix && range_has(private_ranges[i], range.address))
            return true;
    }
    return false;
}

static void add_step(struct policy *policy, struct range range, uint16_t port,
                     enum standing standing, const char *reason)
{
    policy->steps[policy->step_count++] = (struct address_step){range, port, standing, reason};
}

static void add_allowed(struct policy *policy, bool private)
{
    for (const struct rule *rule = policy->allow.each;
         rule < policy->allow.each + policy->allow.count; rule++) {
        if (!rule->name[0] && policy_is_private(rule->range) == private)
            add_step(policy, rule->range, rule->port, STANDING_LISTED, NULL);
    }
}

static void lay_out_steps(struct policy *policy)
{
    static const struct range everything = {0, 0};

    if (policy->reach == REACH_NONE) {
        add_step(policy, everything, 0, STANDING_DENIED, "egress is off");
        return;
    }
    for (size_t i = 0; i < ARRAY_LEN(closed_ranges); i++)
        add_step(policy, closed_ranges[i], 0, STANDING_DENIED, "a reserved address");
    add_step(policy, policy->pool, 0, STANDING_DENIED, "an address of the sandboxes");
    for (const struct rule *rule = policy->deny.each; rule < policy->deny.each + policy->deny.count;
         rule++) {
        if (!rule->name[0])
            add_step(policy, rule->range, rule->port, STANDING_DENIED, "a rule denies it");
    }
    add_allowed(policy, true);
    for (size_t i = 0; i < ARRAY_LEN(private_ranges); i++)
        add_step(policy, private_ranges[i], 0, STANDING_DENIED, "a private address");
    add_allowed(policy, false);
    add_step(policy, everything, 0,
             policy->reach == REACH_PUBLIC ? STANDING_PUBLIC : STANDING_UNLISTED,
             "no rule allows it");
}

static int read_document(struct policy *policy, json_t *object, struct error *err)
{
    struct document document = {.proxy = "", .pool = DEFAULT_POOL};
    size_t addresses = 0;

    TRY(json_read_fields(object, document_fields, &document, err));
    *policy = (struct policy){json_incref(object), document.mode, .rate = document.rate,
                              .quota = document.quota};
    if (document.mode != REACH_ALLOWED && json_array_size(document.allow) > 0)
        return error_set(err, EINVAL, "rules that allow do not go with egress \"%s\"",
                         modes[document.mode]);
    if (!range_parse(document.pool, &policy->pool) || policy->pool.prefix != POOL_PREFIX ||
        !range_has(policy->pool, policy->pool.address) || range_has(policy->pool, ROUTER_ADDRESS))
        return error_set(err, EINVAL,
                         "DAYFLY_NETWORK must be a /16 such as " DEFAULT_POOL
                         ", and not 198.18.0.0/16");
    if (document.proxy[0])
        TRY(proxy_parse(&policy->proxy, document.proxy, err));
    TRY(read_rules(&policy->allow, document.allow, &addresses, err));
    TRY(read_rules(&policy->deny, document.deny, &addresses, err));
    policy->has_names = addresses < policy->allow.count + policy->deny.count;

    policy->steps = calloc(addresses + ARRAY_LEN(closed_ranges) + ARRAY_LEN(private_ranges) + 2,
                           sizeof *policy->steps);
    if (!policy->steps)
        return error_errno(err, "cannot hold the rules");
    lay_out_steps(policy);
    return 0;
}

int policy_load(struct policy *policy, json_t *document, struct error *err)
{
    struct policy next = {0};

    if (read_document(&next, document, err) < 0) {
        policy_free(&next);
        return -1;
    }
    policy_free(policy);
    *policy = next;
    return 0;
}

void policy_free(struct policy *policy)
{
    json_decref(policy->document);
    free(policy->allow.each);
    free(policy->deny.each);
    free(policy->bound_tls.each);
    free(policy->bound_plain.each);
    free(policy->steps);
    *policy = (struct policy){0};
}

int policy_bind(struct policy *policy, json_t *bindings, struct error *err)
{
    TRY(read_rules(&policy->bound_tls, json_object_get(bindings, "tls"), &(size_t){0}, err));
    return read_rules(&policy->bound_plain, json_object_get(bindings, "plain"), &(size_t){0}, err);
}

bool policy_binds(const struct policy *policy, const char *name, uint16_t port, bool is_plain)
{
    const struct rules *bound = is_plain ? &policy->bound_plain : &policy->bound_tls;

    for (size_t i = 0; i < bound->count; i++) {
        if (rule_matches_name(&bound->each[i], name, port))
            return true;
    }
    return false;
}

uint16_t policy_next_bound_port(const struct policy *policy, uint16_t port)
{
    const struct rules *lists[] = {&policy->bound_tls, &policy->bound_plain};
    uint16_t next = 0;

    for (size_t list = 0; list < ARRAY_LEN(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            uint16_t bound = lists[list]->each[i].port;

            next = bound > port && (!next || bound < next) ? bound : next;
        }
    }
    return next;
}

bool policy_binds_port(const struct policy *policy, uint16_t port)
{
    return port > 0 && policy_next_bound_port(policy, port - 1) == port;
}

/* A JSON object serves as a set that keeps the order of insertion. */
static void add_to_set(json_t *set, json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *rule = json_array_get(rules, i);

        json_object_set(set, json_string_value(rule) ?: "", rule);
    }
}

static int amend_denials(json_t *amended, json_t *change, struct error *err)
{
    AUTO_JSON *set = json_object();
    AUTO_JSON *removed = json_object();
    AUTO_JSON *list = json_array();
    const char *text;
    json_t *rule;

    add_to_set(set, json_object_get(amended, "deny"));
    add_to_set(removed, json_object_get(change, "remove_deny"));
    json_object_foreach (removed, text, rule) {
        if (json_object_del(set, text) < 0) {
            error_record(err, EINVAL, "the policy has no denial \"%s\" to remove", text);
            return error_hint(err, "name the rule as the policy shows it, with its port");
        }
    }
    if (json_is_true(json_object_get(change, "clear_deny")))
        json_object_clear(set);
    add_to_set(set, json_object_get(change, "deny"));
    json_object_foreach (set, text, rule)
        json_array_append(list, rule);
    return json_object_set(amended, "deny", list) < 0 ? error_set(err, ENOMEM, "out of memory") : 0;
}

json_t *policy_amend(json_t *document, json_t *change, struct error *err)
{
    AUTO_JSON *amended = json_deep_copy(document);
    AUTO_JSON *replacements = json_copy(change);

    if (amend_denials(amended, change, err) < 0)
        return NULL;
    if (json_object_get(change, "mode"))
        json_object_del(amended, "allow");
    json_object_del(replacements, "deny");
    json_object_del(replacements, "remove_deny");
    json_object_del(replacements, "clear_deny");
    json_object_del(replacements, "secrets");
    json_object_update(amended, replacements);
    return json_incref(amended);
}

static bool is_metered(const struct policy *policy)
{
    return policy->proxy.kind != PROXY_NONE || policy->rate || policy->quota;
}

bool policy_needs_relay(const struct policy *policy)
{
    return policy->has_names || is_metered(policy);
}

/* A datagram carries no name that the gateway could check, and would bypass the proxy, the rate and
 * the quota. */
bool policy_routes_datagrams(const struct policy *policy, enum standing standing)
{
    return !is_metered(policy) &&
           (standing == STANDING_LISTED || (standing == STANDING_PUBLIC && !policy->has_names));
}

const struct address_step *policy_judge_address(const struct policy *policy, uint32_t address,
                                                uint16_t port)
{
    const struct address_step *step = policy->steps;

    while (!range_has(step->range, address) ||
           (step->port != 0 && (port ? step->port != port : step->standing == STANDING_DENIED)))
        step++;
    return step;
}

bool policy_denies_name(const struct policy *policy, const char *name, uint16_t port)
{
    for (const struct rule *rule = policy->deny.each; rule < policy->deny.each + policy->deny.count;
         rule++) {
        if (rule_matches_name(rule, name, port) && (port != 0 || rule->port == 0))
            return true;
    }
    return false;
}

bool policy_allows_name(const struct policy *policy, const char *name, uint16_t port)
{
    bool allowed = policy->reach == REACH_PUBLIC;

    for (size_t i = 0; i < policy->allow.count && !allowed; i++)
        allowed = rule_matches_name(&policy->allow.each[i], name, port);
    return allowed && !policy_denies_name(policy, name, port);
}

bool policy_has_name_for_port(const struct policy *policy, uint16_t port)
{
    for (size_t i = 0; i < policy->allow.count; i++) {
        const struct rule *rule = &policy->allow.each[i];

        if (rule->name[0] && rule_matches_port(rule, port))
            return true;
    }
    return false;
}

int policy_pack(json_t *document, struct error *err)
{
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);
    AUTO_CLOSE int fd = memfd_create("policy", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (!text || fd < 0 || io_pwrite(fd, text, strlen(text), 0) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0)
        return error_errno(err, "cannot pass the policy on");
    return fd_take(&fd);
}

json_t *policy_unpack(int fd, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    return file_read_fd(fd, POLICY_SIZE_MAX, &text, err) < 0
               ? NULL
               : document_parse(text.data, text.size, err);
}

void policy_choose_pool(json_t *document)
{
    const char *chosen = secure_getenv("DAYFLY_NETWORK") ?: "";

    if (chosen[0] || !json_object_get(document, "pool"))
        json_object_set_new(document, "pool", json_string(chosen[0] ? chosen : DEFAULT_POOL));
}
