"""A policy over a sandbox's life: its start, changes, limits, the gateway's death, and the log."""

import json
import os
import signal
import time

import pytest

from cli import Sandbox, dayfly, refusal, start, wait_until
from host import is_alive
from internet import ECHO, HTTP_PROXY, OTHER, PROXY, SILENT, WEB
from networked import NXDOMAIN, REFUSED, UNKNOWN_NAME, Guest, Probe, allowing
from servers import BANNER, digest_of
from stored import snapshot
from templates import template

KIB, MIB = 1 << 10, 1 << 20
CONNECTIONS_MAX = 1024

CHATTER = f"""
start = bash -c 'while :; do for to in {OTHER} {WEB}; do echo >/dev/udp/$to/{ECHO}; done; done' 2>&-
bake_start = yes
"""


@pytest.mark.slow
def test_a_guest_that_is_sending_when_restored_meets_its_policy(internet, tmp_path):
    with template("test-chatter", tmp_path, CHATTER) as name:
        internet.forget()
        for _ in range(3):
            with Sandbox("--template", name, "--allow", WEB):
                wait_until(internet.arrivals)
            # An echo that comes after its socket has closed is answered with ICMP.
            assert internet.arrivals() - {("icmp", WEB, 0)} == {("udp", WEB, ECHO)}
            internet.forget()


def test_a_change_keeps_what_it_does_not_name(guest):
    def shown():
        policy = guest.show()
        return [policy.get(key) or None for key in "mode allow deny proxy rate quota".split()]

    proxy = f"http://{PROXY}:{HTTP_PROXY}"
    guest.set("--allow", "web.test", "--deny", WEB, "--proxy", proxy, "--egress-rate", "2M")
    guest.set("--deny", OTHER, "--egress-quota", "3G")
    assert shown() == ["allow", ["web.test"], [WEB, OTHER], proxy, 2 * MIB, 3 << 30]
    guest.set("--allow", "other.test", "--proxy", "none")
    assert shown() == ["allow", ["other.test"], [WEB, OTHER], None, 2 * MIB, 3 << 30]
    guest.set("--egress", "none", "--egress-rate", "none", "--remove-deny", f"{WEB}/32")
    assert shown() == ["none", None, [OTHER], None, None, 3 << 30]
    guest.set("--clear-deny")
    assert shown() == ["none", None, None, None, None, 3 << 30]


@pytest.mark.long
def test_a_copy_keeps_its_sources_denials_until_they_are_removed(guest, internet):
    guest.set("--deny", "other.test")
    with guest.fork("--allow", "*.test") as child, snapshot(child):
        assert child.probe.greeting("other.test", ECHO) == UNKNOWN_NAME
        with Guest("--from", "test", "--egress", "public") as restored:
            assert restored.probe.greeting("other.test", ECHO) == UNKNOWN_NAME
        assert "other.test" not in internet.resolver.queries
    with guest.fork("--allow", "*.test", "--remove-deny", "Other.Test.") as child:
        assert child.probe.greeting("other.test", ECHO) == BANNER
    assert 'no denial "web.test"' in refusal("fork", "--remove-deny", "web.test", guest.id)


@pytest.mark.parametrize(
    "flags",
    [
        ["--egress", "all"],
        ["--egress", "none", "--allow", "web.test"],
        ["--proxy", "ftp://proxy.test"],
        ["--egress-rate", "fast"],
        ["--egress", "public", "--remove-deny", "web.test"],
        ["--allow-file", "/no/such/list"],
    ],
    ids=" ".join,
)
def test_a_bad_change_changes_nothing(flags, guest):
    guest.set("--allow", OTHER)
    before = guest.show()
    refusal("egress", "set", guest.id, *flags)
    assert guest.show() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["--egress", "public"], ["--deny", OTHER]),
        (["--egress", "public"], ["--allow", WEB]),
        (allowing("web.test", "other.test"), ["--allow", "web.test"]),
        (allowing("web.test", "other.test"), ["--deny", "other.test"]),
        (allowing("web.test", "other.test"), ["--allow", WEB]),
    ],
    ids=" ".join,
)
def test_tightening_cuts_what_it_denies_and_nothing_else(before, after, guest, internet):
    guest.set(*before)
    kept, cut = (guest.probe.hold(name, ECHO) for name in ("web.test", "other.test"))
    assert guest.probe.say(cut, "earlier") == "earlier"
    guest.set(*after)
    assert guest.probe.say(cut, "secret") == REFUSED
    assert guest.probe.say(kept, "later") == "later"
    assert internet.has_seen("later") and not internet.has_seen("secret")


@pytest.mark.parametrize(
    "after",
    [
        ["--egress", "none"],
        ["--allow", "web.test"],
        ["--deny", "other.test"],
        ["--proxy", f"http://{PROXY}:{HTTP_PROXY}"],
    ],
    ids=" ".join,
)
def test_a_routed_flow_does_not_outlive_its_policy(after, guest, internet):
    stream, datagrams = (guest.probe.hold("other.test", ECHO, kind) for kind in ("tcp", "udp"))
    assert guest.probe.say(datagrams, "earlier") == "earlier"
    guest.set(*after)
    guest.probe.tell(datagrams, "secret")
    assert guest.probe.say(stream, "secret") == REFUSED
    assert internet.has_seen("earlier") and not internet.has_seen("secret")


def test_nothing_more_comes_in_on_a_flow_that_was_cut(guest, internet):
    number = guest.probe.hold(OTHER, ECHO, "udp")
    assert guest.probe.say(number, "hello") == "hello"
    (hello,) = (one for one in internet.wire.packets() if one.protocol == "udp")
    guest.set("--deny", OTHER)
    internet.echo[OTHER].sendto(b"orders", (hello.source, hello.source_port))
    assert guest.probe.ping(WEB) == "ping"
    guest.set("--remove-deny", OTHER)
    assert guest.probe.say(number, "again") == "again"


@pytest.mark.parametrize("rules", [["--egress", "public"], allowing("web.test", WEB)], ids=" ".join)
def test_nothing_leaves_once_the_gateway_is_killed(rules, guest, internet):
    guest.set(*rules)
    number = guest.probe.hold("web.test", ECHO)
    pid = guest.show()["gateway_pid"]
    assert pid > 0
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not is_alive(pid) and guest.show()["gateway_pid"] != pid)

    internet.forget()
    assert guest.probe.say(number, "secret") == REFUSED
    assert guest.probe.try_all(WEB, ECHO) == REFUSED
    assert guest.probe.resolve("web.test") in (UNKNOWN_NAME, "no DNS")
    assert internet.arrivals() == set() and internet.resolver.queries == []
    assert "gateway" in guest.logged(event="notice")[-1]["reason"]

    guest.set(*rules)
    assert guest.probe.try_all("web.test", ECHO) == BANNER


@pytest.mark.parametrize("rule", [WEB, "web.test"])
@pytest.mark.slow
def test_connections_are_capped_for_each_sandbox(rule, guest, internet):
    def arrived():
        return {one.source_port for one in internet.wire.packets() if one.port == SILENT}

    with Guest("--allow", rule) as greedy:
        greedy.probe.resolve("web.test")
        assert greedy.probe.hoard(WEB, SILENT, CONNECTIONS_MAX + 50) >= CONNECTIONS_MAX - 10
        assert greedy.probe.greeting(WEB, ECHO) == REFUSED
        wait_until(lambda: len(arrived()) >= CONNECTIONS_MAX - 10)
        assert guest.probe.greeting(WEB, ECHO) == BANNER
        assert len(arrived()) <= CONNECTIONS_MAX

        greedy.probe.release()
        wait_until(lambda: greedy.probe.greeting(WEB, ECHO) == BANNER)


@pytest.mark.slow
def test_udp_flows_are_capped_too(internet):
    with Guest() as greedy:
        greedy.probe.spray(WEB, 10_000, 2 * CONNECTIONS_MAX)
        assert greedy.probe.greeting(WEB, ECHO) == REFUSED
    assert CONNECTIONS_MAX - 10 <= len(internet.arrivals()) <= CONNECTIONS_MAX


def test_a_flow_that_gets_no_answer_counts_once(internet):
    with Guest("--deny", OTHER) as guest:
        guest.probe.stream(WEB, 10_000, 4 * CONNECTIONS_MAX)
        assert guest.probe.greeting(OTHER, ECHO) == REFUSED
        wait_until(lambda: guest.logged(address=OTHER))
        assert [entry["verdict"] for entry in guest.logged(address=WEB)] == ["allowed"]


def test_the_rate_bounds_both_directions_together(guest):
    rate, size = 128 * KIB, 256 * KIB
    guest.set("--egress-rate", "128K")
    began = time.monotonic()
    assert guest.probe.download(WEB, size) == [size, digest_of(size)]
    assert guest.probe.upload(WEB, size) is True
    # A slow host only widens this bound. Some bytes may go at once.
    assert 2 * size <= rate * (time.monotonic() - began + 0.5)


def test_the_quota_bounds_both_directions_together(internet):
    with Guest("--egress-quota", "1M") as guest:
        assert guest.probe.download(WEB, 600 * KIB)[0] == 600 * KIB
        assert guest.probe.upload(WEB, 4 * MIB) == REFUSED
        wait_until(lambda: internet.web.uploaded > 0)
        assert internet.web.uploaded <= MIB - 600 * KIB
        wait_until(lambda: len(guest.logged(event="close")) >= 2)
        closed = guest.logged(event="close")
        assert 1000 * KIB < sum(entry["sent"] + entry["received"] for entry in closed) <= MIB

        internet.forget()
        guest.set("--deny", OTHER)
        assert guest.probe.try_all(WEB, ECHO) == REFUSED
        assert guest.probe.ask("secret.web.test") != 0
        assert not internet.has_seen("secret")
        assert not any(
            protocol != "tcp" or port == ECHO for protocol, _, port in internet.arrivals()
        )
        wait_until(lambda: any("quota" in (entry.get("reason") or "") for entry in guest.log()))

        guest.set("--egress-quota", "2M")
        assert guest.probe.download(WEB, 900 * KIB)[0] == 900 * KIB
        # The cut is a reset, which drops what was counted but is still on its way.
        assert guest.probe.download(WEB, 4 * MIB)[0] <= MIB - 900 * KIB


def test_the_quota_counts_on_after_a_wake_from_when_it_was_set(internet):
    with Guest() as guest:
        assert guest.probe.download(WEB, MIB)[0] == MIB
        guest.set("--egress-quota", "1M")
        assert guest.probe.download(WEB, 600 * KIB)[0] == 600 * KIB
        dayfly("hibernate", guest.id)
        dayfly("wake", guest.id)
        probe = Probe(guest.id)
        assert probe.download(WEB, 200 * KIB)[0] == 200 * KIB
        assert probe.download(WEB, 4 * MIB)[0] <= MIB - 800 * KIB
    probe.process.communicate()


@pytest.mark.long
def test_no_copy_and_no_new_gateway_starts_the_quota_afresh(internet):
    def fetch(guest, size):
        return int(guest.shell(f"curl -s http://{WEB}/bytes/{size} | wc -c"))

    def has_left(guest, size):
        """Returns whether about `size` bytes of the quota remain. The check is loose, because
        headers count too and data in flight is dropped when the quota runs out."""
        return fetch(guest, size // 2) == size // 2 and fetch(guest, size) <= size // 2

    with Guest("--egress-quota", "400K") as parent:
        assert fetch(parent, 200 * KIB) == 200 * KIB
        with parent.fork() as child, snapshot(child):
            dayfly("hibernate", child.id)
            dayfly("wake", child.id)
            assert has_left(child, 200 * KIB)
            with Guest("--from", "test", "--egress-quota", "600K") as restored:
                assert has_left(restored, 400 * KIB)

        os.kill(parent.show()["gateway_pid"], signal.SIGKILL)
        wait_until(lambda: parent.show()["cut_off"])
        parent.set("--egress", "public")
        assert has_left(parent, 200 * KIB)


def test_the_log_tells_what_was_looked_up_allowed_and_denied(internet):
    with Guest("--allow", "web.test") as guest:
        assert guest.log() == []
        guest.probe.download("web.test", 100_000)
        guest.probe.resolve("other.test")
        assert guest.probe.http(WEB, "GET / HTTP/1.1\r\nHost: notweb.test\r\n\r\n") == REFUSED
        assert guest.probe.try_all(OTHER, ECHO) == REFUSED

        (closed,) = wait_until(lambda: guest.logged(event="close", name="web.test"))
        assert 40 < closed["sent"] < 100 and 100_000 < closed["received"] < 100_200
        assert abs(closed["time_ms"] / 1000 - time.time()) < 600
        assert guest.show()["received_bytes"] >= closed["received"]
        for expected in (
            {"event": "lookup", "verdict": "allowed", "name": "web.test"},
            {"event": "connect", "verdict": "allowed", "name": "web.test", "address": WEB},
            {"event": "lookup", "verdict": "denied", "name": "other.test"},
            {"event": "connect", "verdict": "denied", "name": "notweb.test", "port": 80},
            {"verdict": "denied", "protocol": "tcp", "address": OTHER, "port": ECHO},
            {"verdict": "denied", "protocol": "udp", "address": OTHER, "port": ECHO},
        ):
            wait_until(lambda expected=expected: guest.logged(**expected))
        lines = dayfly("egress", "log", guest.id).stdout.decode().splitlines()
        assert any("denied" in line and "notweb.test" in line for line in lines)


def test_the_log_has_routed_connections_too(guest):
    guest.set("--deny", OTHER)
    since = len(guest.log())
    guest.probe.download(WEB, 100_000)
    guest.probe.greeting(OTHER, ECHO)

    def verdicts():
        connections = [entry for entry in guest.log()[since:] if entry["event"] == "connect"]
        return {(entry["verdict"], entry["address"], entry["port"]) for entry in connections}

    wait_until(lambda: {("allowed", WEB, 80), ("denied", OTHER, ECHO)} <= verdicts())


def test_a_name_cannot_forge_a_line_of_the_log_or_drive_a_terminal(guest):
    guest.set("--allow", "web.test")
    since = len(guest.logged(verdict="denied"))
    guest.probe.ask('a\n\x1b[2J"}\u00ff.test')
    guest.probe.http(WEB, "GET / HTTP/1.1\r\nHost: b\x1b[2J.test\r\n\r\n")
    wait_until(lambda: len(guest.logged(verdict="denied")) >= since + 2)
    text = dayfly("egress", "log", guest.id).stdout
    assert b"\x1b" not in text and len(text.splitlines()) == len(guest.log())


@pytest.mark.slow
def test_the_log_is_bounded_and_can_be_followed_to_the_sandboxs_end(internet):
    padding = ".".join(["x" * 60] * 3)
    with Guest("--allow", "web.test") as guest:
        guest.probe.ask("first.test")
        with start("egress", "log", "--follow", "--json", guest.id) as follower:
            try:
                names = (json.loads(line).get("name") for line in follower.stdout)
                assert "first.test" in names
                guest.probe.ask("second.test")
                assert "second.test" in names

                def has_lost_its_start():
                    assert guest.probe.ask_many(f"{{}}.{padding}.test", 1000) == [NXDOMAIN]
                    return not guest.logged(name="first.test")

                assert any(has_lost_its_start() for _ in range(10))
                guest.probe.ask("last.test")
                assert "last.test" in names
                assert guest.logged(name="last.test")
            finally:
                dayfly("kill", guest.id)
                follower.stdout.read()
        assert follower.returncode == 0
