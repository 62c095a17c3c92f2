/* Fuzzes policy documents. No policy may allow a destination that is always closed, or one that its
 * own rules deny. */
#include "net/policy.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("{'mode':'allow', 'allow':['*.a:443', '10.0.0.0/8', '0.0.0.0/0:80'],"
                   "'deny':['b.a', '10.1.0.0/16:22'], 'pool':'10.2.0.0/16'}");
    fuzz_seed_text("{'mode':'public', 'proxy':'socks5://a:b%20@c:1', 'rate':1, 'quota':2}");
}

static bool denies(const struct policy *policy, uint32_t address, uint16_t port)
{
    return policy_judge_address(policy, address, port)->standing == STANDING_DENIED;
}

void fuzz_one(struct input input)
{
    struct error err;
    AUTO_JSON *document = json_parse(input.data, input.size, &err);
    AUTO(policy_free) struct policy policy = {0};

    if (!document || policy_load(&policy, document, &err) < 0)
        return;
    MUST(denies(&policy, INADDR_LOOPBACK, 0) && denies(&policy, ROUTER_ADDRESS, 0) &&
         denies(&policy, policy.pool.address + 2, 0));
    for (size_t i = 0; i < policy.deny.count; i++) {
        const struct rule *rule = &policy.deny.each[i];

        if (!rule->name[0])
            MUST(denies(&policy, rule->range.address, rule->port));
        else if (!rule->subdomains)
            MUST(!policy_allows_name(&policy, rule->name, rule->port));
    }
}
