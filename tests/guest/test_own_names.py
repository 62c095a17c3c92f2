"""A guest finds localhost and its own name, and no resolver outside hears of either."""

import pytest

from networked import ADDRESS, NOERROR, Guest
from stored import snapshot

LIKE_A_BARE_IMAGE = "ln -sf /run/absent/hosts /etc/hosts; echo hosts: files dns >/etc/nsswitch.conf"


def address_of(guest, name):
    """Resolves the name in the guest as the user nobody, and returns the first IPv4 address."""
    found = guest.shell(f"getent ahostsv4 {name}", flags=["--user", "nobody"])
    return found.split()[0]


@pytest.mark.long
def test_an_image_without_a_hosts_file_gets_one_that_follows_its_name(internet):
    with Guest() as source:
        source.shell(LIKE_A_BARE_IMAGE)
        with snapshot(source), Guest("--from", "test", "--cold") as booted:
            booted.shell("echo 192.0.2.7 mine >>/etc/hosts")
            with booted.fork() as child:
                for guest in (booted, child):
                    found = [address_of(guest, one) for one in ("localhost", "$(hostname)", "mine")]
                    assert found == ["127.0.0.1", ADDRESS, "192.0.2.7"]
                    assert guest.show()["gateway_pid"] == 0
                assert booted.shell("hostname") not in child.shell("cat /etc/hosts")
    assert internet.resolver.queries == []


@pytest.mark.parametrize("mode", ["public", "none"])
def test_a_resolver_that_skips_the_hosts_file_finds_both(mode, internet):
    with Guest("--egress", mode) as guest:
        guest.shell("echo hosts: dns >/etc/nsswitch.conf")
        found = [address_of(guest, one) for one in ("localhost", "$(hostname)")]
        assert found == ["127.0.0.1", ADDRESS]
        assert guest.probe.ask(guest.shell("hostname"), 28) == NOERROR
    assert internet.resolver.queries == []
