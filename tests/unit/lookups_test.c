/* What a guest learns from the host's resolver, and where an alias can lead it. */
#include <arpa/inet.h>
#include <resolv.h>

#include "base/text.h"
#include "tests/unit/fakes/world.h"
#include "tests/unit/test.h"

#define PUBLIC "{'mode': 'public'}"
#define SHOP IPV4(192, 0, 2, 1)
#define NO_NAME "NXDOMAIN"

static const struct zone_record records[] = {
    {"shop.example", ns_t_soa, "ns.shop.example"},
    {"shop.example", ns_t_ns, "ns.shop.example"},
    {"ns.shop.example", ns_t_a, "192.0.2.53"},
    {"shop.example", ns_t_a, "192.0.2.1"},
    {"shop.example", ns_t_mx, "mail.shop.example"},
    {"shop.example", ns_t_mx, "relay.internal"},
    {"shop.example", ns_t_txt, "v=spf1"},
    {"shop.example", ns_t_hinfo, "machine"},
    {"_db._tcp.shop.example", ns_t_srv, "db.shop.example"},
    {"www.shop.example", ns_t_cname, "edge.shop.example"},
    {"edge.shop.example", ns_t_cname, "Shop.Example"},
    {"loop.shop.example", ns_t_cname, "loop.shop.example"},
    {"bait.shop.example", ns_t_cname, "office.example"},
    {"lure.shop.example", ns_t_cname, "5.0.1.10.in-addr.arpa"},
    {"inside.shop.example", ns_t_cname, "door.internal"},
    {"in-addr.arpa", ns_t_soa, "ns.shop.example"},
    {"in-addr.arpa", ns_t_ns, "ns.shop.example"},
    {"1.2.0.192.in-addr.arpa", ns_t_ptr, "shop.example"},
    {"2.2.0.192.in-addr.arpa", ns_t_cname, "2.0/25.2.0.192.in-addr.arpa"},
    {"2.0/25.2.0.192.in-addr.arpa", ns_t_ptr, "two.shop.example"},

    /* All below is what only the host's resolver knows. */
    {"5.0.1.10.in-addr.arpa", ns_t_ptr, "db.office.example"},
    {"office.example", ns_t_soa, "dc.office.example"},
    {"office.example", ns_t_ns, "dc.office.example"},
    {"office.example", ns_t_mx, "mail.office.example"},
    {"office.example", ns_t_txt, "secret"},
    {"dc.office.example", ns_t_a, "10.0.0.53"},
    {"_ldap._tcp.office.example", ns_t_srv, "dc.office.example"},
    {"store.office.example", ns_t_cname, "shop.example"},
    {"mixed.example", ns_t_soa, "ns.shop.example"},
    {"mixed.example", ns_t_ns, "dc.office.example"},
    {"mixed.example", ns_t_ns, "ns.shop.example"},
    {"mixed.example", ns_t_txt, "secret"},
    {"cloud.example", ns_t_soa, "ns-0.awsdns-00.com"},
    {"cloud.example", ns_t_ns, "ns-0.awsdns-00.com"},
    {"cloud.example", ns_t_txt, "secret"},
    {"ns-0.awsdns-00.com", ns_t_a, "192.0.2.54"},
    {"no-zone.example", ns_t_txt, "secret"},
    {"internal", ns_t_soa, "ns.shop.example"},
    {"internal", ns_t_ns, "ns.shop.example"},
    {"door.internal", ns_t_a, "192.0.2.9"},
    {"door.internal", ns_t_txt, "secret"},
    {"db.internal", ns_t_a, "10.1.0.5"},
    {"printer", ns_t_a, "192.0.2.9"},
    {"localhost", ns_t_a, "192.0.2.9"},
    {"app.localhost", ns_t_a, "192.0.2.9"},
    {0},
};

static void describe(const ns_msg *message, const ns_rr *record, char text[NS_MAXDNAME])
{
    size_t before = record->type == ns_t_mx ? 2 : record->type == ns_t_srv ? 6 : 0;

    if (record->type == ns_t_a)
        inet_ntop(AF_INET, record->rdata, text, NS_MAXDNAME);
    else if (record->type == ns_t_txt || record->type == ns_t_hinfo)
        text_format(text, NS_MAXDNAME, "%.*s", record->rdata[0], record->rdata + 1);
    else
        MUST(dn_expand(ns_msg_base(*message), ns_msg_end(*message), record->rdata + before, text,
                       NS_MAXDNAME) > 0);
}

/* Looks up a name. Returns the data of every record in every section, or the error. */
static const char *ask(const char *name, uint16_t type)
{
    static char all[4 * KIB];
    ns_msg message = world_ask(name, type);
    int code = ns_msg_getflag(message, ns_f_rcode);
    char text[NS_MAXDNAME];
    ns_rr record;

    text_copy(all, sizeof all, code == ns_r_nxdomain ? NO_NAME : code ? "SERVFAIL" : "");
    for (ns_sect section = ns_s_an; section <= ns_s_ar; section++) {
        for (int i = 0; ns_parserr(&message, section, i, &record) == 0; i++) {
            describe(&message, &record, text);
            text_append(all, sizeof all, "%s%s", all[0] ? " " : "", text);
        }
    }
    return all;
}

struct lookup {
    const char *name;
    uint16_t type;
    const char *answer;
};

static const struct lookup public_lookups[] = {
    {"shop.example", ns_t_a, "192.0.2.1"},
    {"www.shop.example", ns_t_a, "192.0.2.1"},
    {"shop.example", ns_t_mx, "mail.shop.example"},
    {"shop.example", ns_t_txt, "v=spf1"},
    {"www.shop.example", ns_t_txt, "v=spf1"},
    {"www.shop.example", ns_t_cname, "edge.shop.example"},
    {"shop.example", ns_t_ns, "ns.shop.example"},
    {"shop.example", ns_t_soa, "ns.shop.example"},
    {"_db._tcp.shop.example", ns_t_srv, "db.shop.example"},
    {"1.2.0.192.in-addr.arpa", ns_t_ptr, "shop.example"},
    {"2.2.0.192.in-addr.arpa", ns_t_ptr, "two.shop.example"},
    {"ns.shop.example", ns_t_txt, ""},
    {"_db._tcp.shop.example", ns_t_a, ""},
    {"shop.example", ns_t_hinfo, ""},
    {"absent.shop.example", ns_t_txt, NO_NAME},
    {"loop.shop.example", ns_t_a, "SERVFAIL"},
};

TEST_EACH(a_public_name_gets_its_own_records_and_no_others, public_lookups)
{
    world_start(PUBLIC, records);
    ck_assert_str_eq(ask(public_lookups[row].name, public_lookups[row].type),
                     public_lookups[row].answer);
}

static const struct lookup private_lookups[] = {
    {"office.example", ns_t_txt},         {"office.example", ns_t_mx},
    {"office.example", ns_t_ns},          {"office.example", ns_t_soa},
    {"office.example", ns_t_a},           {"dc.office.example", ns_t_a},
    {"dc.office.example", ns_t_txt},      {"_ldap._tcp.office.example", ns_t_srv},
    {"store.office.example", ns_t_cname}, {"bait.shop.example", ns_t_txt},
    {"lure.shop.example", ns_t_ptr},      {"inside.shop.example", ns_t_a},
    {"mixed.example", ns_t_txt},          {"cloud.example", ns_t_txt},
    {"no-zone.example", ns_t_txt},
};

TEST_EACH(a_private_name_looks_like_one_that_does_not_exist, private_lookups)
{
    world_start(PUBLIC, records);
    ck_assert_str_eq(ask(private_lookups[row].name, private_lookups[row].type), NO_NAME);
    assert_contains(world_log(), "denied");
}

static const struct lookup unsent_lookups[] = {
    {"5.0.1.10.in-addr.arpa", ns_t_ptr},
    {"10.in-addr.arpa", ns_t_ns},
    {"x.254.169.254.169.in-addr.arpa", ns_t_txt},
    {"1.0.0.127.in-addr.arpa", ns_t_ptr},
    {"in-addr.arpa", ns_t_soa},
    {"d.f.ip6.arpa", ns_t_ns},
    {"door.internal", ns_t_a},
    {"Door.Internal", ns_t_txt},
    {"_http._tcp.web.default.svc.cluster.local", ns_t_srv},
    {"printer", ns_t_a},
};

TEST_EACH(a_name_that_can_only_be_private_is_not_even_looked_up, unsent_lookups)
{
    world_start(PUBLIC, records);
    ck_assert_str_eq(ask(unsent_lookups[row].name, unsent_lookups[row].type), NO_NAME);
    ck_assert_str_eq(world_queries, " ");
}

#define ALLOWS_NAMES "{'mode': 'allow', 'allow': ['*.example', '*.internal', '*.arpa'"

TEST(a_rule_for_a_name_opens_no_private_zone_but_one_for_its_servers_address_does)
{
    world_start(ALLOWS_NAMES ", '0.0.0.0/0']}", records);
    ck_assert_str_eq(ask("shop.example", ns_t_txt), "v=spf1");
    ck_assert_str_eq(ask("office.example", ns_t_txt), NO_NAME);
    ck_assert_str_eq(ask("door.internal", ns_t_txt), NO_NAME);
    ck_assert_str_eq(ask("5.0.1.10.in-addr.arpa", ns_t_ptr), NO_NAME);
    ck_assert_str_eq(ask("db.internal", ns_t_a), NO_NAME);

    world_set_policy(ALLOWS_NAMES ", '10.0.0.0/8']}");
    ck_assert_str_eq(ask("office.example", ns_t_txt), "secret");
    ck_assert_str_eq(ask("5.0.1.10.in-addr.arpa", ns_t_ptr), "db.office.example");
    ck_assert_str_eq(ask("db.internal", ns_t_a), "10.1.0.5");
}

static const char *const policies[] = {PUBLIC, "{'mode': 'none'}",
                                       "{'mode': 'allow', 'allow': ['shop.example']}"};

TEST_EACH(localhost_is_answered_on_the_spot, policies)
{
    world_start(policies[row], records);
    ck_assert_str_eq(ask("localhost", ns_t_a), "127.0.0.1");
    ck_assert_str_eq(ask("App.LocalHost", ns_t_a), "127.0.0.1");
    ck_assert_str_eq(ask("localhost", ns_t_aaaa), "");
    ck_assert_str_eq(ask("app.localhost", ns_t_txt), "");
    ck_assert_str_eq(world_queries, " ");
    ck_assert_str_eq(ask("notlocalhost.example", ns_t_a), NO_NAME);
}

static struct connection *request(uint32_t address, uint16_t port, const char *host)
{
    struct connection *connection = world_connect(address, port);
    char text[128];

    text_format(text, sizeof text, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", host);
    send(connection->guest, text, strlen(text), MSG_NOSIGNAL);
    world_settle();
    return connection;
}

TEST(a_request_for_localhost_is_not_looked_up_either)
{
    world_start("{'mode': 'allow', 'allow': ['*.localhost']}", records);
    ck_assert_int_eq(request(SHOP, 80, "app.localhost")->server, -1);
    ck_assert_str_eq(world_queries, " ");
}

#define ALLOWS_ALIAS(denied) \
    "{'mode': 'allow', 'allow': ['www.shop.example'], 'deny': [" denied "]}"

/* The first row is the control. */
static const char *const denials[] = {
    ALLOWS_ALIAS("'other.example'"),
    ALLOWS_ALIAS("'shop.example'"),
    ALLOWS_ALIAS("'edge.shop.example'"),
    "{'mode': 'public', 'deny': ['shop.example']}",
};

TEST_EACH(an_alias_of_a_denied_name_gets_no_answer, denials)
{
    world_start(denials[row], records);
    ck_assert_str_eq(ask("www.shop.example", ns_t_a), row == 0 ? "192.0.2.1" : NO_NAME);
    ck_assert_str_eq(ask("www.shop.example", ns_t_txt), row == 0 ? "v=spf1" : NO_NAME);
}

TEST_ROWS(the_gateways_own_lookup_does_not_follow_an_alias_to_a_denied_name, 3)
{
    world_start(denials[row], records);
    ck_assert_int_eq(request(IPV4(192, 0, 2, 99), 80, "www.shop.example")->server >= 0, row == 0);
    assert_contains(world_log(), row == 0 ? "allowed" : "an alias of a name that a rule denies");
}

#define DENIES_EDGE(mode) "{'mode': " mode ", 'deny': ['edge.shop.example']}"
#define ALLOWS_SHOP "'allow', 'allow': ['shop.example', '*.shop.example']"

static const struct {
    const char *policy;
    uint16_t port;
    bool comes_second;
} claims[] = {
    {DENIES_EDGE("'public'"), 80},
    {DENIES_EDGE(ALLOWS_SHOP), 8080},
    {DENIES_EDGE(ALLOWS_SHOP), 80, true},
};

/* The even rows are the controls: that name has another address, and no alias. */
TEST_ROWS(an_alias_that_the_guest_never_looked_up_is_denied_too, 2 * ARRAY_LEN(claims))
{
    const char *name = row % 2 ? "www.shop.example" : "ns.shop.example";
    bool comes_second = claims[row / 2].comes_second;
    char text[128];

    world_start(claims[row / 2].policy, records);
    ask("shop.example", ns_t_a);

    struct connection *connection =
        request(SHOP, claims[row / 2].port, comes_second ? "shop.example" : name);
    text_format(text, sizeof text, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", name);
    if (comes_second)
        send_text(connection->guest, text);
    world_settle();

    char arrived[256] = "";
    recv(connection->server, arrived, sizeof arrived - 1, MSG_DONTWAIT);
    ck_assert_int_eq(strstr(arrived, name) == NULL, row % 2);
    ck_assert_int_eq(strstr(world_log(), "an alias of a name that a rule denies") != NULL, row % 2);
}

TEST(a_denial_on_one_port_holds_for_an_alias)
{
    world_start(ALLOWS_ALIAS("'shop.example:80', 'shop.example:22'"), records);
    ck_assert_str_eq(ask("www.shop.example", ns_t_a), "192.0.2.1");
    ck_assert_int_eq(request(SHOP, 80, "www.shop.example")->server, -1);
    ck_assert_int_eq(world_connect(SHOP, 22)->server, -1);
    ck_assert_int_ge(request(SHOP, 443, "www.shop.example")->server, 0);
    ck_assert_int_ge(world_connect(SHOP, 25)->server, 0);
}

TEST_EACH(a_new_denial_cuts_a_connection_to_an_alias, denials)
{
    world_start(denials[0], records);

    struct connection *connection = request(SHOP, 80, "www.shop.example");
    assert_contains(receive_text(connection->server), "GET");
    world_set_policy(denials[row]);
    ck_assert_int_eq(at_end(connection->server), row > 0);
}
