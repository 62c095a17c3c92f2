/* Where the gateway would connect to. The linker puts stand-ins in for the kernel and the
 * resolver, so no connection is ever made. */
#include "net/gateway/flows.h"

#include <sys/un.h>

#include "base/clock.h"
#include "net/gateway/resolver.h"
#include "tests/unit/test.h"

#define CLAIMED IPV4(192, 0, 2, 1) /* the address that the guest connects to */
#define RESOLVED IPV4(192, 0, 2, 2)
#define REQUEST "GET / HTTP/1.1\r\nHost: a.example\r\n"

static struct gateway gateway;
static uint16_t claimed_port = 80;
static uint32_t dialled;
static found_fn *awaiting;
static void *awaiting_context;
static int guest, log_ends[2];

int real_connect(int fd, const void *address, socklen_t size) __asm__("__real_connect");
int fake_connect(int fd, const struct sockaddr_in *address,
                 socklen_t size) __asm__("__wrap_connect");
int fake_getsockopt(int fd, int level, int option, void *value,
                    const socklen_t *size) __asm__("__wrap_getsockopt");
const struct address_step *fake_judge(struct gateway *owner, uint32_t address,
                                      uint16_t port) __asm__("__wrap_gateway_judge");
void fake_ask(const char *name, uint16_t type, found_fn *report,
              void *context) __asm__("__wrap_resolver_ask");

int fake_connect(int fd, const struct sockaddr_in *address, socklen_t size)
{
    (void)fd;
    (void)size;
    dialled = ntohl(address->sin_addr.s_addr);
    errno = ECONNREFUSED;
    return -1;
}

int fake_getsockopt(int fd, int level, int option, void *value, const socklen_t *size)
{
    (void)fd;
    (void)option;
    MUST(level == SOL_IP && *size == sizeof(struct sockaddr_in));
    *(struct sockaddr_in *)value = address_socket(CLAIMED, claimed_port);
    return 0;
}

const struct address_step *fake_judge(struct gateway *owner, uint32_t address, uint16_t port)
{
    return policy_judge_address(&owner->policy, address, port);
}

void fake_ask(const char *name, uint16_t type, found_fn *report, void *context)
{
    (void)name;
    (void)type;
    awaiting = report;
    awaiting_context = context;
}

static void allow(const char *rule, const char *other_rule, const char *proxy)
{
    AUTO_JSON *document =
        json_pack("{ss s[ss] ss}", "mode", "allow", "allow", rule, other_rule, "proxy", proxy);

    assert_ok(policy_load(&gateway.policy, document, &err));
    flows_review(NULL);
}

static void turn(void)
{
    for (int i = 0; i < 3; i++)
        loop_turn(&gateway.loop, 0);
}

static void guest_sends(const char *text)
{
    static const struct sockaddr_un address = {AF_UNIX, "relay"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);

    guest = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(bind(listener, (const struct sockaddr *)&address, sizeof address) == 0);
    MUST(listen(listener, 1) == 0 && real_connect(guest, &address, sizeof address) == 0);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, log_ends) == 0);
    MUST(dup2(log_ends[0], STDOUT_FILENO) == STDOUT_FILENO);
    assert_ok(loop_open(&gateway.loop, &err));
    assert_ok(resolver_open(&gateway, "", &err));
    assert_ok(flows_open(&gateway, listener, &err));
    send_text(guest, text);
    turn();
}

static void resolve_to(uint32_t address)
{
    MUST(awaiting);
    awaiting(awaiting_context, &(struct found){.addresses = {address}, .count = 1});
}

static void assert_denied(const char *reason)
{
    const char *log = receive_text(log_ends[1]);

    ck_assert_uint_eq(dialled, 0);
    assert_contains(log, "denied");
    assert_contains(log, reason);
}

TEST(a_name_leads_to_the_address_that_the_gateway_found_for_it)
{
    allow("a.example", "b.example", "");
    guest_sends(REQUEST "\r\n");
    resolve_to(RESOLVED);
    ck_assert_uint_eq(dialled, RESOLVED);
}

TEST(a_name_that_resolves_to_a_private_address_leads_nowhere)
{
    allow("a.example", "b.example", "");
    guest_sends(REQUEST "\r\n");
    resolve_to(IPV4(10, 0, 0, 1));
    assert_denied("a private address");
}

TEST(a_name_that_is_not_allowed_is_never_looked_up)
{
    allow("c.example", "b.example", "");
    guest_sends(REQUEST "\r\n");
    ck_assert(!awaiting);
    assert_denied("no rule allows it");
}

/* The guest may have its address from an earlier gateway, as it does after a fork or a wake. */
TEST(on_another_port_too_a_name_leads_to_the_address_that_the_gateway_finds)
{
    claimed_port = 8080;
    allow("*.example:8080", "b.example", "");
    guest_sends(REQUEST "\r\n");
    resolve_to(RESOLVED);
    ck_assert_uint_eq(dialled, RESOLVED);
}

static const struct {
    const char *rule, *first_bytes;
} unknown_addresses[] = {
    {"c.example:8080", REQUEST "\r\n"},
    {"a.example:8080", "no request\r\n"},
    {"a.example:8081", ""},
    {"192.0.2.2:8080", ""},
};

TEST_EACH(on_another_port_an_unknown_address_needs_an_allowed_name, unknown_addresses)
{
    claimed_port = 8080;
    allow(unknown_addresses[row].rule, "a.example:80", "");
    guest_sends(unknown_addresses[row].first_bytes);
    ck_assert(!awaiting);
    assert_denied("no rule allows it");
}

/* The first row is the control. */
TEST_ROWS(a_silent_connection_is_judged_by_the_policy_at_the_end_of_its_wait, 2)
{
    claimed_port = 8080;
    allow("a.example", "b.example", "");
    guest_sends("");
    allow(row == 0 ? "192.0.2.1" : "c.example", "a.example", "");
    for (int64_t next; (next = flows_tick()) != NEVER;)
        loop_turn(&gateway.loop, next);
    if (row == 0)
        ck_assert_uint_eq(dialled, CLAIMED);
    else
        assert_denied("no rule allows it");
}

static const char *const later_rules[] = {"c.example", "192.0.2.1"};

TEST_EACH(a_name_that_loses_its_rule_during_the_lookup_leads_nowhere, later_rules)
{
    allow("a.example", "b.example", "");
    guest_sends(REQUEST "\r\n");
    allow(later_rules[row], "b.example", "");
    resolve_to(RESOLVED);
    assert_denied("no rule allows it");
}

/* The first row is the control. */
TEST_ROWS(an_address_that_loses_its_rule_while_the_proxy_is_looked_up_leads_nowhere, 2)
{
    allow("192.0.2.1", "a.example", "http://proxy.example");
    guest_sends(REQUEST "\r\n");
    allow(row == 0 ? "192.0.2.1" : "c.example", "a.example", "http://proxy.example");
    resolve_to(RESOLVED);
    if (row == 0)
        ck_assert_uint_eq(dialled, RESOLVED);
    else
        assert_denied("no rule allows it");
}

/* The first row is the control. */
TEST_ROWS(a_request_cannot_hide_its_host_by_ending_early, 2)
{
    allow("192.0.2.1", "b.example", "");
    guest_sends(row == 0 ? "no request" : REQUEST);
    shutdown(guest, SHUT_WR);
    turn();
    if (row == 0)
        ck_assert_uint_eq(dialled, CLAIMED);
    else
        assert_denied("malformed");
}
