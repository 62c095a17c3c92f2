/* Fuzzes the parser of rule lists. An accepted list must have one canonical form and produce a
 * policy. */
#include "net/policy.h"
#include "net/rule_list.h"
#include "tests/fuzz/fuzz.h"

void fuzz_start(void)
{
    fuzz_seed_text("\xef\xbb\xbf# A.\r\nA.example.\r\n*.b.example:443 # c\n\xc2\xa0\n");
    fuzz_seed_text("https://a.example:8443/\n10.0.0.0/8:22\n192.0.2.1");
}

void fuzz_one(struct input input)
{
    AUTO_JSON *list = json_array(), *again = json_array();
    AUTO(policy_free) struct policy policy = {0};
    struct error err;

    if (rule_list_add_lines(list, (const char *)input.data, input.size, &err) < 0)
        return;
    for (size_t i = 0; i < json_array_size(list); i++)
        MUST(rule_list_add(again, json_string_value(json_array_get(list, i)), &err) == 0);
    MUST(json_equal(list, again));

    AUTO_JSON *document = json_pack("{sO}", "deny", list);
    MUST(policy_load(&policy, document, &err) == 0 ||
         json_array_size(list) > POLICY_ADDRESS_RULES_MAX);
}
