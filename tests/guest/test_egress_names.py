"""Policies of names, which the gateway enforces, and the proxy behind it."""

import pytest

from cli import dayfly, wait_until
from internet import (
    DATABASE,
    ECHO,
    HTTP_PROXY,
    METADATA,
    OTHER,
    PROXY,
    PUBLIC_RESOLVER,
    RESOLVER,
    SOCKS_PROXY,
    WEB,
)
from networked import NOERROR, NXDOMAIN, REFUSED, ROUTER, UNKNOWN_NAME, allowing
from servers import BANNER, Proxy, Tunnel, digest_of, dns_name

MIB = 1 << 20
A, NS, SOA, NULL, PTR, TXT, AAAA = 1, 2, 6, 10, 12, 16, 28
PROXIES = {"http": HTTP_PROXY, "socks5": SOCKS_PROXY}


def request_for(host):
    return f"GET / HTTP/1.1\r\nHost: {host}\r\n\r\n"


def test_run_takes_a_policy(internet):
    script = "import requests; print(requests.get('http://web.test').text)"
    script += "; requests.get('http://other.test')"
    done = dayfly("run", "--allow", "web.test", "--", "python3", "-c", script, status=1)
    assert done.stdout.decode().strip() == WEB and b"ConnectionError" in done.stderr
    assert internet.arrivals() == {("tcp", WEB, 80)}
    assert set(internet.resolver.queries) == {"web.test"}


def test_curl_reaches_an_allowed_name_and_sees_its_own_certificate(guest, internet):
    guest.set(*allowing("web.test", "alias.test"))
    urls = ["https://other.test", "https://web.test", "http://WEB.test.:80", "https://alias.test"]
    assert guest.curl(*urls) == [WEB] * 3
    assert internet.arrivals() == {("tcp", WEB, 80), ("tcp", WEB, 443)}


def test_a_wildcard_covers_all_below_a_name_and_nothing_else(guest, internet):
    guest.set("--allow", "*.web.test", "--deny", "*.bad.web.test")
    allowed = ["a.web.test", "a.b.web.test"]
    denied = ["web.test", "notweb.test", "a.web.test.other.test", "a.bad.web.test"]
    assert [guest.probe.http(name) for name in allowed] == [WEB] * 2
    assert [guest.probe.ask(name) for name in denied] == [NXDOMAIN] * 4
    assert [guest.probe.http(WEB, request_for(name)) for name in denied] == [REFUSED] * 4
    assert set(internet.resolver.queries) == set(allowed)
    assert [request.host for request in internet.web.requests] == allowed


def test_a_denied_name_is_denied_under_public_too(guest, internet):
    guest.set("--deny", "other.test")
    assert guest.probe.resolve("other.test") == UNKNOWN_NAME
    assert guest.probe.https(OTHER, "other.test") == REFUSED
    assert guest.probe.http(OTHER, request_for("Other.Test.:80")) == REFUSED
    assert guest.probe.https("web.test", "web.test") == WEB
    assert internet.arrivals() == {("tcp", WEB, 443)}
    assert "other.test" not in internet.resolver.queries


def test_an_alias_does_not_lead_to_a_denied_name(guest, internet):
    guest.set("--allow", "alias.test", "--deny", "web.test")
    assert guest.probe.resolve("alias.test") == UNKNOWN_NAME
    assert guest.probe.http(OTHER, request_for("alias.test")) == REFUSED
    assert internet.arrivals() == set()


def test_a_name_that_the_guest_never_looked_up_is_searched_for_aliases(guest):
    guest.set("--egress", "public", "--deny", "web.test")
    assert guest.probe.http(OTHER, request_for("alias.test")) == REFUSED
    assert guest.probe.http(OTHER, request_for("no-such-name.test")) == OTHER


def test_the_hosts_private_names_stay_hidden_under_public(guest, internet, monkeypatch):
    for zone, server in (("shop.test", "other.test"), ("office.test", "database.test")):
        records = [(SOA, dns_name(server) * 2 + bytes(20)), (NS, dns_name(server)), (TXT, b"\2hi")]
        monkeypatch.setitem(internet.resolver.zone, zone, records)
    guest.set("--egress", "public")
    assert guest.probe.ask("5.0.1.10.in-addr.arpa", PTR) == NXDOMAIN
    assert guest.probe.resolve("wiki.internal") == UNKNOWN_NAME
    assert guest.probe.ask("app.localhost") == NOERROR
    assert internet.resolver.queries == []
    assert guest.probe.ask("shop.test", TXT) == NOERROR
    assert guest.probe.ask("office.test", TXT) == NXDOMAIN


def test_a_denied_address_wins_over_an_allowed_name(guest, internet):
    guest.set(*allowing("web.test", "other.test"), "--deny", OTHER)
    assert guest.probe.https(OTHER, "other.test") == REFUSED
    assert guest.probe.https(WEB, "web.test") == WEB
    assert internet.arrivals() == {("tcp", WEB, 443)}


def test_an_allowed_names_address_is_not_open_to_other_names_or_to_none(guest, internet):
    guest.set("--allow", "web.test")
    assert guest.probe.resolve("web.test") == [WEB]
    assert guest.probe.https(WEB, "other.test") == REFUSED
    assert guest.probe.https(WEB, None) == REFUSED
    assert guest.probe.http(WEB) == REFUSED
    assert guest.probe.http(WEB, request_for("other.test")) == REFUSED
    assert guest.probe.http(WEB, "GET / HTTP/1.0\r\n\r\n") == REFUSED
    assert guest.probe.http(WEB, request_for("web.test\r\nHost: other.test")) == REFUSED
    absolute = "GET http://other.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n"
    assert guest.probe.http(WEB, absolute) == REFUSED
    assert internet.arrivals() == set()
    assert guest.probe.http(WEB, request_for("web.test")) == WEB


@pytest.mark.parametrize("target", [OTHER, METADATA])
def test_a_forged_name_does_not_lead_to_the_guests_choice_of_address(target, guest, internet):
    guest.set("--allow", "web.test")
    assert guest.probe.https(target, "web.test") in (WEB, REFUSED)
    assert guest.probe.http(target, request_for("web.test")) in (WEB, REFUSED)
    assert guest.probe.https("web.test", "web.test") == WEB
    assert {address for _, address, _ in internet.arrivals()} == {WEB}


def test_a_name_does_not_open_a_private_address_but_an_address_rule_does(guest, internet):
    names = ["database.test", "metadata.test", "host.test", "loopback.test"]
    guest.set(*allowing(*names, "mixed.test"))
    assert [guest.probe.https(WEB, name) for name in names] == [REFUSED] * 4
    assert guest.probe.resolve("database.test") == UNKNOWN_NAME
    assert guest.probe.greeting(DATABASE, ECHO) == REFUSED
    assert guest.probe.https(DATABASE, "mixed.test") in (WEB, REFUSED)
    assert guest.probe.https("mixed.test", "mixed.test") == WEB
    assert internet.arrivals() == {("tcp", WEB, 443)}

    guest.set(*allowing("database.test", DATABASE))
    assert guest.probe.https("database.test", "database.test") == DATABASE
    assert guest.probe.greeting("database.test", ECHO) == BANNER


def test_an_answer_that_turns_private_leads_nowhere(guest, internet):
    name = "rebinding.web.test"
    guest.set("--allow", name)
    assert guest.probe.https(name, name) == WEB
    internet.resolver.zone[name] = [METADATA]
    assert guest.probe.resolve(name) in ([WEB], UNKNOWN_NAME)
    assert guest.probe.https(METADATA, name) in (WEB, REFUSED)
    assert guest.probe.greeting(METADATA, ECHO) == REFUSED
    assert internet.arrivals() == {("tcp", WEB, 443)}


def test_a_redirect_to_a_name_that_is_not_allowed_gets_nowhere(guest, internet):
    guest.set(*allowing("web.test", "alias.test"))
    targets = ("other.test", OTHER, METADATA, "alias.test")
    assert guest.curl("-L", *(f"http://web.test/to/{one}" for one in targets)) == [WEB]
    assert internet.arrivals() == {("tcp", WEB, 80)}


@pytest.mark.parametrize("cut", ["segments", "records"])
def test_a_hello_in_pieces_is_read_whole(cut, guest, internet):
    guest.set("--allow", "web.test")
    assert guest.probe.https(WEB, "web.test.other.test", cut) == REFUSED
    assert internet.arrivals() == set()
    assert guest.probe.https(WEB, "web.test", cut) == WEB


def test_a_request_in_pieces_is_read_whole(guest, internet):
    guest.set("--allow", "web.test")
    start = ["G", "ET / HTTP/1.1\r\nHo", "st: web.test"]
    assert guest.probe.http(WEB, *start, ".other.test\r\n\r\n") == REFUSED
    assert internet.arrivals() == set()
    assert guest.probe.http(WEB, *start, "\r\n\r", "\n") == WEB


def test_a_name_works_on_a_port_where_the_server_speaks_first(guest, internet):
    guest.set(*allowing(f"web.test:{ECHO}", "other.test:443"))
    assert guest.probe.greeting("other.test", ECHO) == REFUSED
    assert guest.probe.https("web.test", "web.test") == REFUSED
    assert internet.arrivals() == set()
    assert guest.probe.say(guest.probe.hold("web.test", ECHO), "hello") == "hello"
    assert guest.probe.https("other.test", "other.test") == OTHER


@pytest.mark.parametrize("address", [WEB, OTHER])
def test_a_fork_reaches_an_allowed_name_with_an_address_from_before(address, guest, internet):
    guest.set("--allow", f"web.test:{ECHO}")
    assert guest.probe.resolve("web.test") == [WEB]
    with guest.fork() as child:
        assert child.probe.greeting(address, ECHO) == REFUSED
        assert child.probe.greeting(address, ECHO, request_for("other.test")) == REFUSED
        assert internet.arrivals() == set()
        assert child.probe.greeting(address, ECHO, request_for("web.test")) == BANNER
        wait_until(lambda: len(child.logged(reason="no rule allows it")) == 2)
    assert {reached for _, reached, _ in internet.arrivals()} == {WEB}


def test_on_another_port_the_end_of_a_request_for_a_denied_name_never_arrives(guest, internet):
    guest.set("--allow", "web.test")
    number = guest.probe.hold("web.test", ECHO)
    assert guest.probe.say(number, "GET") == "GET"
    assert guest.probe.say(number, " / HTTP/1.1\r\nHost: other.test\r\n\r\n") == REFUSED
    assert internet.has_seen("GET") and not internet.has_seen("other.test")


def test_every_request_on_a_connection_is_judged(guest, internet):
    guest.set("--allow", "web.test")
    number = guest.probe.hold("web.test", ECHO)
    for _ in range(2):
        assert guest.probe.say(number, request_for("web.test")) == request_for("web.test")
    assert guest.probe.say(number, request_for("other.test")) == REFUSED
    assert internet.has_seen("Host: web.test") and not internet.has_seen("other.test")


def test_beside_names_only_an_address_rule_passes_udp_and_icmp(guest, internet):
    guest.set(*allowing("web.test", OTHER))
    assert guest.probe.try_all("web.test", ECHO) == BANNER
    assert guest.probe.try_all(PROXY, ECHO) == REFUSED
    assert internet.arrivals() == {("tcp", WEB, ECHO)}
    assert guest.probe.udp(OTHER, ECHO, "hello") == "hello"
    assert guest.probe.ping(OTHER) == "ping"


@pytest.mark.parametrize("rule", ["web.test", WEB])
def test_data_in_a_name_reaches_no_resolver(rule, guest, internet):
    guest.set("--allow", rule)
    for name in ("secret.other.test", "secret.web.test", "web.test.secret.test"):
        for kind, over in ((A, "udp"), (AAAA, "udp"), (TXT, "udp"), (NULL, "udp"), (A, "tcp")):
            assert guest.probe.ask(name, kind, ROUTER, over) == NXDOMAIN
    assert internet.wire.packets() == []

    guest.set("--allow", "*.other.test")
    assert guest.probe.ask("secret.other.test") == NOERROR
    assert internet.has_seen("secret")


def test_nothing_of_a_query_but_its_question_is_forwarded(guest, internet):
    guest.set("--allow", "*.web.test")
    assert guest.probe.ask("SeCrEt.web.test", A, ROUTER, "udp", "smuggled") == NOERROR
    assert guest.probe.ask("stream.web.test", A, ROUTER, "tcp", "smuggled") == NOERROR
    assert internet.resolver.queries == ["secret.web.test", "stream.web.test"]
    assert not internet.has_seen("smuggled") and not internet.has_seen("SeCrEt")


def test_the_gateway_keeps_no_answers(guest, internet):
    guest.set("--allow", "web.test")
    assert [guest.probe.ask("web.test") for _ in range(2)] == [NOERROR] * 2
    assert internet.resolver.queries == ["web.test"] * 2


def test_an_outside_resolver_is_out_of_reach(guest, internet):
    guest.set("--allow", "web.test")
    for server in (PUBLIC_RESOLVER, RESOLVER):
        for over in ("udp", "tcp"):
            assert guest.probe.ask("secret.other.test", A, server, over) in (REFUSED, NXDOMAIN)
    assert internet.wire.packets() == []

    guest.set("--egress", "public")
    assert guest.probe.ask("secret.other.test", A, PUBLIC_RESOLVER) == NOERROR
    assert internet.has_seen("secret")


@pytest.mark.slow
def test_the_relay_carries_much_in_both_directions(guest):
    guest.set("--allow", "web.test")
    assert guest.probe.download("web.test", 4 * MIB) == [4 * MIB, digest_of(4 * MIB)]
    assert guest.probe.upload("web.test", 4 * MIB) is True


@pytest.mark.parametrize("login", ["", Proxy.LOGIN], ids=["open", "password"])
@pytest.mark.parametrize("scheme", PROXIES)
def test_a_proxy_gets_all_tcp_and_only_checked_addresses(scheme, login, guest, internet):
    guest.set("--proxy", f"{scheme}://{login}{'@' if login else ''}{PROXY}:{PROXIES[scheme]}")
    assert guest.probe.https("web.test", "web.test") == WEB
    assert guest.probe.try_all(OTHER, ECHO) == BANNER
    assert guest.probe.try_all(METADATA, ECHO) == REFUSED
    assert internet.proxy.tunnels == [Tunnel(WEB, 443, login), Tunnel(OTHER, ECHO, login)]
    assert internet.arrivals() == {("tcp", PROXY, PROXIES[scheme])}


def test_names_are_enforced_before_a_proxy_that_may_itself_be_private(guest, internet):
    guest.set("--allow", "web.test", "--proxy", f"http://{DATABASE}:{HTTP_PROXY}")
    assert guest.probe.https(WEB, "other.test") == REFUSED
    assert guest.probe.greeting(DATABASE, HTTP_PROXY) == REFUSED
    assert internet.arrivals() == set()
    assert guest.curl("https://web.test") == [WEB]
    assert internet.proxy.tunnels == [Tunnel(WEB, 443, "")]


@pytest.mark.parametrize(
    "proxy",
    [
        f"http://operator:wrong@{PROXY}:{HTTP_PROXY}",
        f"socks5://operator:wrong@{PROXY}:{SOCKS_PROXY}",
        f"http://{PROXY}:9",
    ],
)
def test_nothing_goes_round_a_proxy_that_fails(proxy, guest, internet):
    guest.set("--proxy", proxy)
    assert guest.probe.greeting(WEB, ECHO) == REFUSED
    assert {address for _, address, _ in internet.arrivals()} == {PROXY}
    assert "proxy" in guest.logged(event="connect", port=ECHO)[-1]["reason"]


def test_a_proxys_password_is_never_shown(guest):
    guest.set("--proxy", f"http://{Proxy.LOGIN}@{PROXY}:{HTTP_PROXY}")
    assert guest.probe.greeting(WEB, ECHO) == BANNER
    assert PROXY in guest.show()["proxy"]
    for verb in (["egress", "show"], ["egress", "log"], ["inspect"]):
        for form in ([], ["--json"]):
            assert b"hunter2" not in dayfly(*verb, *form, guest.id).stdout
