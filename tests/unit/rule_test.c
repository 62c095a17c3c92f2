#include "net/rule.h"

#include "base/text.h"
#include "net/policy.h"
#include "net/rule_list.h"
#include "tests/unit/test.h"

static const struct {
    const char *text, *result;
} spellings[] =
    {
        {"example.com", "example.com"},
        {" \tExample.COM. ", "example.com"},
        {"\xc2\xa0*.Example.com.:443\xc2\xa0", "*.example.com:443"},
        {"HTTPS://example.com/", "example.com"},
        {"git+ssh://example.com:22", "example.com:22"},
        {"_srv.xn--bcher-kva.example", "_srv.xn--bcher-kva.example"},
        {"1.example", "1.example"},
        {"192.0.2.1/32", "192.0.2.1"},
        {"http://192.0.2.1:8080/", "192.0.2.1:8080"},
        {"10.0.0.0/8:65535", "10.0.0.0/8:65535"},
        {"0.0.0.0/0", "0.0.0.0/0"},
},
  refusals[] = {
      {"*", "only wildcard"},
      {"*example.com", "only wildcard"},
      {"a.*.example.com", "only wildcard"},
      {".example.com", "for the name itself"},
      {"example..com", "between dots"},
      {"example.com..", "between dots"},
      {"b\xc3\xbc.example", "xn--"},
      {"example.com#a", "between dots"},
      {"a.example b.example", "one rule at a time"},
      {"a.example,b.example", "one rule at a time"},
      {"https://example.com/private", "cannot name a path"},
      {"https://10.0.0.0/8", "cannot name a path"},
      {"example.com/private", "cannot name a path"},
      {"https://a.example@b.example", "cannot name a user"},
      {"://example.com", "starts like a URL"},
      {"example.com:", "a port is"},
      {"example.com:0", "a port is"},
      {"example.com:65536", "a port is"},
      {"example.com:80-90", "a port is"},
      {"2001:db8::1", "no IPv6"},
      {"10.0.0.1/8", "not the start"},
      {"10.0.0.0/33", "no range"},
      {"010.0.0.1", "leading zeros"},
      {"127.1", "four numbers"},
      {"0X7f000001", "four numbers"},
      {"*.192.0.2.1", "four numbers"},
};

TEST_EACH(a_typed_rule_gets_its_one_spelling, spellings)
{
    char text[RULE_TEXT_SIZE];
    struct rule rule;

    assert_ok(rule_parse(&rule, spellings[row].text, &err));
    rule_format(&rule, text);
    ck_assert_str_eq(text, spellings[row].result);
}

TEST_EACH(an_ambiguous_rule_is_refused_with_its_line, refusals)
{
    AUTO_JSON *list = json_array();
    char text[128];

    text_format(text, sizeof text, "# Rules\r\n\r\ngood.example\r%s\n", refusals[row].text);
    assert_fails(rule_list_add_lines(list, text, strlen(text), &err), EINVAL, refusals[row].result);
    assert_contains(err.message, "line 4");
}

TEST(names_and_labels_end_at_the_limits_of_dns)
{
    char text[HOST_NAME_SIZE + 1], name[HOST_NAME_SIZE];

    memset(text, 'a', sizeof text);
    ck_assert(host_name_clean(name, text, 63));
    ck_assert(!host_name_clean(name, text, 64));
    text[63] = text[127] = text[191] = '.';
    ck_assert(host_name_clean(name, text, 253));
    ck_assert(!host_name_clean(name, text, 254));
}

static const struct {
    const char *rule, *name;
    uint16_t port;
    bool matches;
} matches[] = {
    {"example.com", "example.com", 22, true},       {"example.com", "a.example.com", 22, false},
    {"example.com", "example.com.evil", 22, false}, {"*.example.com", "a.b.example.com", 22, true},
    {"*.example.com", "example.com", 22, false},    {"*.example.com", "anexample.com", 22, false},
    {"example.com:443", "example.com", 443, true},  {"example.com:443", "example.com", 0, true},
    {"example.com:443", "example.com", 80, false},  {"192.0.2.1", "", 80, false},
};

TEST_EACH(a_rule_matches_whole_labels_and_its_port, matches)
{
    struct rule rule;

    assert_ok(rule_parse(&rule, matches[row].rule, &err));
    ck_assert(rule_matches_name(&rule, matches[row].name, matches[row].port) ==
              matches[row].matches);
}

static const char *const typed_lists[] = {
    "a.example\n*.b.example:443\n10.0.0.0/8\n",
    "A.EXAMPLE.\n*.B.Example.:443\n10.0.0.0/8",
    "\xef\xbb\xbf# Saved on Windows\r\na.example\r\n*.b.example:443\r\n10.0.0.0/8\r\n",
    "a.example\r*.b.example:443\r10.0.0.0/8\r",
    "\n \t\n  a.example # the API\n\n\t*.b.example:443\t#\n  # 192.0.2.1\n10.0.0.0/8  \n\n",
    "https://a.example/\n\xef\xbb\xbf*.b.example:443\xc2\xa0\n10.0.0.0/8\n",
};

TEST_EACH(a_list_as_people_type_it_gives_the_clean_list, typed_lists)
{
    AUTO_JSON *list = json_array();
    AUTO_JSON *clean = json_pack("[sss]", "a.example", "*.b.example:443", "10.0.0.0/8");

    assert_ok(rule_list_add_lines(list, typed_lists[row], strlen(typed_lists[row]), &err));
    ck_assert(json_equal(list, clean));
}

TEST(a_list_in_utf_16_is_refused_and_not_cut_short)
{
    AUTO_JSON *list = json_array();

    assert_fails(rule_list_add_lines(list, "a\0.\0b\0", 6, &err), EINVAL, "not UTF-8");
}

TEST(a_list_ends_at_its_limit)
{
    AUTO_JSON *list = json_array();

    for (int i = 0; i < POLICY_RULES_MAX; i++)
        assert_ok(rule_list_add(list, "example.com", &err));
    assert_fails(rule_list_add(list, "example.com", &err), EINVAL, "at most");
}
