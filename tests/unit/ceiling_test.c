#include "net/ceiling.h"

#include "tests/unit/test.h"

static struct ceiling ceiling;

static void set_ceiling(const char *policy, const char *private)
{
    AUTO_JSON *own = test_json(policy);
    AUTO_JSON *opened = test_json(private);

    assert_ok(policy_load(&ceiling.policy, own, &err));
    assert_ok(policy_load(&ceiling.private, opened, &err));
}

#define PUBLIC "{'mode':'public'}"
#define LISTED "{'mode':'allow', 'allow':['a.test', '*.b.test:443', '0.0.0.0/1', '10.1.0.0/16']}"
#define ALLOW(rule) "{'mode':'allow', 'allow':['" rule "']}"

static const struct {
    const char *ceiling, *asked;
    bool admitted;
} requests[] = {
    {PUBLIC, PUBLIC, true},
    {PUBLIC, ALLOW("any.test"), true},
    {PUBLIC, ALLOW("0.0.0.0/0"), true},
    {PUBLIC, ALLOW("169.254.169.254"), false},
    {PUBLIC, ALLOW("192.168.7.9:5432"), true},
    {PUBLIC, ALLOW("192.168.7.9"), false},
    {PUBLIC, ALLOW("192.168.0.0/16:5432"), false},
    {PUBLIC, "{'proxy':'http://p.test:1'}", false},
    {PUBLIC, "{'proxy':''}", true},
    {LISTED, PUBLIC, false},
    {LISTED, "{'mode':null}", false},
    {LISTED, "{'mode':'none'}", true},
    {LISTED, ALLOW("a.test:80"), true},
    {LISTED, ALLOW("*.a.test"), false},
    {LISTED, ALLOW("x.a.test"), false},
    {LISTED, ALLOW("*.x.b.test:443"), true},
    {LISTED, ALLOW("x.b.test"), false},
    {LISTED, ALLOW("b.test:443"), false},
    {LISTED, ALLOW("xb.test:443"), false},
    {LISTED, ALLOW("8.8.8.0/24"), true},
    {LISTED, ALLOW("10.1.2.3"), true},
    {LISTED, ALLOW("10.2.2.3"), false},
    {LISTED, ALLOW("0.0.0.0/0"), false},
    {"{'mode':'none'}", ALLOW("192.168.7.9:5432"), false},
    {"{'mode':'public', 'rate':10}", "{'rate':10}", true},
    {"{'mode':'public', 'rate':10}", "{'rate':11}", false},
    {"{'mode':'public', 'quota':10}", "{'quota':0}", false},
    {"{'mode':'public', 'proxy':'http://p.test:1'}", "{'proxy':''}", false},
};

TEST_EACH(a_request_passes_only_under_the_ceiling_and_always_once_it_is_clamped, requests)
{
    AUTO_JSON *asked = test_json(requests[row].asked);

    set_ceiling(requests[row].ceiling, ALLOW("192.168.7.0/24:5432"));
    if (requests[row].admitted)
        assert_ok(ceiling_check(&ceiling, asked, &err));
    else
        assert_fails(ceiling_check(&ceiling, asked, &err), EACCES, "this host");
    ceiling_clamp(&ceiling, asked);
    assert_ok(ceiling_check(&ceiling, asked, &err));
}

static void assert_clamped(void (*clamp)(const struct ceiling *, json_t *), const char *before,
                           const char *after)
{
    AUTO_JSON *document = test_json(before);
    AUTO_JSON *expected = test_json(after);

    clamp(&ceiling, document);
    ck_assert_msg(json_equal(document, expected), "%s", json_dumps(document, 0));
}

TEST(a_policy_keeps_what_is_tighter_and_gains_the_ceilings_limits)
{
    set_ceiling(
        "{'mode':'allow', 'allow':['*.a.test'], 'deny':['x.a.test'], 'rate':10, 'quota':10}",
        PUBLIC);
    assert_clamped(
        ceiling_clamp, "{}",
        "{'mode':'allow', 'allow':['*.a.test'], 'deny':['x.a.test'], 'rate':10, 'quota':10}");
    assert_clamped(ceiling_clamp,
                   "{'mode':'allow', 'allow':['b.test', 'y.a.test'], 'deny':['x.a.test'], "
                   "'rate':5, 'proxy':'http://p.test:1'}",
                   "{'mode':'allow', 'allow':['y.a.test'], 'deny':['x.a.test'], 'rate':5, "
                   "'quota':10, 'proxy':''}");
    assert_clamped(ceiling_clamp_change, "{'clear_deny':true, 'deny':['c.test']}",
                   "{'clear_deny':true, 'deny':['c.test', 'x.a.test']}");
    assert_clamped(ceiling_clamp_change, "{'mode':'none'}",
                   "{'mode':'none', 'allow':[], 'deny':['x.a.test']}");
}

TEST(only_a_denial_that_is_not_the_ceilings_may_be_removed)
{
    AUTO_JSON *own = test_json("{'remove_deny':['b.test']}");
    AUTO_JSON *operators = test_json("{'remove_deny':['b.test', 'a.test']}");

    set_ceiling("{'mode':'public', 'deny':['a.test']}", PUBLIC);
    assert_ok(ceiling_check(&ceiling, own, &err));
    assert_fails(ceiling_check(&ceiling, operators, &err), EACCES, "a.test");
}
