#include "net/policy.h"

#include "tests/unit/test.h"

static struct policy policy;

/* Single quotes stand for double ones. */
static int load(const char *text)
{
    AUTO_JSON *document = test_json(text);

    return policy_load(&policy, document, &err);
}

static enum standing judge(const char *text, uint16_t port)
{
    uint32_t address;

    MUST(address_parse(text, &address));
    return policy_judge_address(&policy, address, port)->standing;
}

static const char *const not_public[] = {
    "0.0.0.0",         "10.255.255.255", "100.64.0.0",      "100.127.255.255", "127.0.0.53",
    "169.254.169.254", "168.63.129.16",  "172.31.255.255",  "192.0.0.192",     "192.168.0.1",
    "198.18.0.1",      "198.19.3.2",     "255.255.255.255", "224.0.0.1",
};

TEST_EACH(neither_the_default_nor_the_widest_rule_opens_what_is_not_public, not_public)
{
    assert_ok(load("{}"));
    ck_assert_int_eq(judge("203.0.113.1", 80), STANDING_PUBLIC);
    ck_assert_int_eq(judge(not_public[row], 80), STANDING_DENIED);
    assert_ok(load("{'mode':'allow', 'allow':['0.0.0.0/0']}"));
    ck_assert_int_eq(judge("203.0.113.1", 80), STANDING_LISTED);
    ck_assert_int_eq(judge(not_public[row], 80), STANDING_DENIED);
}

TEST(no_rule_opens_the_pool_or_the_router)
{
    assert_ok(load("{'mode':'allow', 'pool':'10.7.0.0/16',"
                   "'allow':['10.0.0.0/8', '10.7.0.2', '198.18.0.1']}"));
    ck_assert_int_eq(judge("10.8.0.2", 80), STANDING_LISTED);
    ck_assert_int_eq(judge("10.7.0.2", 80), STANDING_DENIED);
    ck_assert_int_eq(judge("198.18.0.1", RELAY_PORT), STANDING_DENIED);
}

TEST(asking_for_any_port_heeds_an_allowed_port_and_not_a_denied_one)
{
    assert_ok(load("{'mode':'allow', 'allow':['10.0.0.1:22', '*.example:443'],"
                   "'deny':['10.0.0.1:25', 'a.example:25', 'b.example']}"));
    ck_assert_int_eq(judge("10.0.0.1", 0), STANDING_LISTED);
    ck_assert(policy_allows_name(&policy, "a.example", 0));
    ck_assert(!policy_allows_name(&policy, "b.example", 0));
}

TEST(a_denied_name_wins_and_none_allows_nothing)
{
    assert_ok(load("{'mode':'allow', 'allow':['a.example'], 'deny':['*.example:25']}"));
    ck_assert(policy_allows_name(&policy, "a.example", 22));
    ck_assert(!policy_allows_name(&policy, "a.example", 25));
    ck_assert(!policy_allows_name(&policy, "b.example", 22));
    assert_ok(load("{'mode':'none'}"));
    ck_assert(!policy_allows_name(&policy, "a.example", 22));
}

static const struct {
    const char *text;
    bool relayed, datagrams_to_listed, datagrams_to_public;
} paths[] = {
    {"{}", false, true, true},
    {"{'deny':['192.0.2.1']}", false, true, true},
    {"{'deny':['a.example']}", true, true, false},
    {"{'proxy':'http://a.example'}", true, false, false},
    {"{'rate':1}", true, false, false},
    {"{'quota':1}", true, false, false},
};

TEST_EACH(the_kernel_routes_only_what_it_can_judge, paths)
{
    assert_ok(load(paths[row].text));
    ck_assert(policy_needs_relay(&policy) == paths[row].relayed);
    ck_assert(policy_routes_datagrams(&policy, STANDING_LISTED) == paths[row].datagrams_to_listed);
    ck_assert(policy_routes_datagrams(&policy, STANDING_PUBLIC) == paths[row].datagrams_to_public);
    ck_assert(!policy_routes_datagrams(&policy, STANDING_UNLISTED));
}

/* The model's world: addresses under 10/8, which is private, and under 11/8, which is public. */
static uint32_t random_address(uint64_t *seed)
{
    uint32_t bits = (uint32_t)random_below(seed, 16);

    return IPV4(10 + (bits & 1), bits >> 1 & 1, 0, bits >> 2);
}

static json_t *random_rules(uint64_t *seed, struct rule *rules, size_t count)
{
    static const unsigned prefixes[] = {0, 7, 8, 15, 16, 31, 32};
    json_t *list = json_array();
    char text[RULE_TEXT_SIZE];

    for (struct rule *rule = rules; rule < rules + count; rule++) {
        *rule = (struct rule){.range.prefix = prefixes[random_below(seed, ARRAY_LEN(prefixes))]};
        rule->range.address = random_address(seed) & range_mask(rule->range);
        rule->port = (uint16_t)random_below(seed, 3);
        rule_format(rule, text);
        json_array_append_new(list, json_string(text));
    }
    return list;
}

static bool any_covers(const struct rule *rules, size_t count, uint32_t address, uint16_t port,
                       unsigned least_prefix)
{
    for (const struct rule *rule = rules; rule < rules + count; rule++) {
        if ((uint64_t)(address ^ rule->range.address) >> (32 - rule->range.prefix) == 0 &&
            (!rule->port || rule->port == port) && rule->range.prefix >= least_prefix)
            return true;
    }
    return false;
}

TEST(addresses_are_judged_as_a_plain_model_judges_them)
{
    static const char *const modes[] = {"public", "none", "allow"};
    unsigned seen = 0;

    for (uint64_t seed = 1, round = 0; round < 1000; round++) {
        struct rule allow[4], deny[2];
        size_t reach = random_below(&seed, 3), denials = random_below(&seed, 3);
        size_t allowances = reach == REACH_ALLOWED ? random_below(&seed, 5) : 0;
        json_t *allowed = random_rules(&seed, allow, allowances);
        AUTO_JSON *document = json_pack("{ss so so}", "mode", modes[reach], "allow", allowed,
                                        "deny", random_rules(&seed, deny, denials));

        assert_ok(policy_load(&policy, document, &err));
        for (int i = 0; i < 20; i++) {
            uint32_t address = random_address(&seed);
            uint16_t port = (uint16_t)(1 + random_below(&seed, 3));
            bool private = address >> 24 == 10;
            enum standing expected = reach == REACH_PUBLIC ? STANDING_PUBLIC : STANDING_UNLISTED;

            if (private)
                expected = STANDING_DENIED;
            if (any_covers(allow, allowances, address, port, private ? 8 : 0))
                expected = STANDING_LISTED;
            if (reach == REACH_NONE || any_covers(deny, denials, address, port, 0))
                expected = STANDING_DENIED;
            ck_assert_int_eq(policy_judge_address(&policy, address, port)->standing, expected);
            seen |= 1U << expected;
        }
    }
    ck_assert_uint_eq(seen, 0xf);
}

static const struct {
    const char *text, *message;
} faults[] = {
    {"{'mode':'open'}", "mode"},
    {"{'allow':['a.example']}", "do not go with"},
    {"{'deny':['a b']}", "is refused"},
    {"{'proxy':'ftp://a'}", "starts with"},
    {"{'pool':'10.0.0.0/8'}", "must be a /16"},
    {"{'pool':'10.0.0.1/16'}", "must be a /16"},
    {"{'pool':'198.18.0.0/16'}", "must be a /16"},
};

TEST_EACH(a_fault_is_named_and_changes_nothing, faults)
{
    assert_ok(load("{'mode':'none'}"));
    assert_fails(load(faults[row].text), EINVAL, faults[row].message);
    ck_assert_int_eq(judge("203.0.113.1", 80), STANDING_DENIED);
}

TEST(address_rules_end_at_their_limit)
{
    AUTO_JSON *document = test_json("{'deny':['a.example']}");

    for (int i = 0; i <= POLICY_ADDRESS_RULES_MAX; i++) {
        assert_ok(policy_load(&policy, document, &err));
        json_array_append_new(json_object_get(document, "deny"), json_string("192.0.2.1"));
    }
    assert_fails(policy_load(&policy, document, &err), EINVAL, "address rules");
}

#define BEFORE "{'mode':'allow', 'allow':['a'], 'deny':['b'], 'rate':5}"

static const struct {
    const char *before, *change, *after;
} amendments[] = {
    {BEFORE, "{'mode':'public'}", "{'mode':'public', 'deny':['b'], 'rate':5}"},
    {BEFORE, "{'mode':'allow', 'allow':['c'], 'deny':['d', 'b']}",
     "{'mode':'allow', 'allow':['c'], 'deny':['b', 'd'], 'rate':5}"},
    {"{'deny':['a', 'b', 'a']}", "{'remove_deny':['a', 'a']}", "{'deny':['b']}"},
    {"{'deny':['a', 'b']}", "{'clear_deny':true, 'deny':['b', 'c']}", "{'deny':['b', 'c']}"},
    {"{'deny':['a']}", "{'remove_deny':['a'], 'deny':['a']}", "{'deny':['a']}"},
    {BEFORE, "{'deny':['c']}", "{'mode':'allow', 'allow':['a'], 'deny':['b','c'], 'rate':5}"},
    {BEFORE, "{'deny':[], 'rate':0}", "{'mode':'allow', 'allow':['a'], 'deny':['b'], 'rate':0}"},
    {"{}", "{'deny':['c']}", "{'deny':['c']}"},
};

TEST_EACH(a_mode_replaces_what_is_allowed_and_denials_stay_until_removed, amendments)
{
    AUTO_JSON *document = test_json(amendments[row].before),
              *before = test_json(amendments[row].before);
    AUTO_JSON *change = test_json(amendments[row].change),
              *after = test_json(amendments[row].after);
    AUTO_JSON *amended = policy_amend(document, change, &err);

    ck_assert(json_equal(amended, after));
    ck_assert(json_equal(document, before));
}

TEST(a_denial_that_is_not_there_cannot_be_removed)
{
    AUTO_JSON *document = test_json("{'deny':['*.a', 'b.a:80']}");
    AUTO_JSON *change = test_json("{'remove_deny':['b.a']}");

    assert_fails(policy_amend(document, change, &err) ? 0 : -1, EINVAL, "no denial \"b.a\"");
}
