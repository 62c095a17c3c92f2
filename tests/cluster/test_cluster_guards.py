"""How a cluster protects API keys, the nodes' shared secret and the store's secret."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from dayfly import NotFoundError, QuotaExceededError, Sandbox, UnauthorizedError

from cli import TIMEOUT
from fleet import PEER_PORT, TEMPLATE, job_of, shell, succeeds
from hosts import wait_until


def test_a_key_sees_nothing_of_another_through_any_node(a, b, resident):
    key = b.dayfly("key", "create", "stranger")
    for node in (a, b):
        assert node.get(resident).id == resident.id
        with node.connect(key) as stranger:
            assert Sandbox.list(client=stranger) == []
            with pytest.raises(NotFoundError):
                Sandbox.get(resident.id, client=stranger)
            with pytest.raises(NotFoundError):
                Sandbox(stranger._transport, resident.info).exec("true")


def test_a_revocation_reaches_the_other_node(a, b):
    with b.connect(a.dayfly("key", "create", "leaked")) as client:
        a.dayfly("key", "revoke", "leaked")
        wait_until(lambda: not succeeds(client.me))
        with pytest.raises(UnauthorizedError):
            client.me()
    assert b.client.me().name == "tests"


def test_a_quota_counts_over_all_nodes(fleet, a, b):
    key = a.dayfly("key", "create", "thrifty", "--max-sandboxes", 1)
    with (
        a.connect(key) as through_a,
        b.connect(key) as through_b,
        fleet.create(on=a, template=TEMPLATE, client=through_a) as box,
        fleet.only(b),
    ):
        with pytest.raises(QuotaExceededError):
            Sandbox.create(template=TEMPLATE, client=through_b)
        with pytest.raises(QuotaExceededError):
            box.fork()


@pytest.mark.slow
def test_of_a_burst_of_creates_as_many_succeed_as_the_quota_has_room_for(a, b):
    key = a.dayfly("key", "create", "hasty", "--max-sandboxes", 2)

    def create(client):
        with suppress(QuotaExceededError):
            return Sandbox.create(template=TEMPLATE, client=client)

    with a.connect(key) as through_a, b.connect(key) as through_b, ThreadPoolExecutor(6) as pool:
        made = list(filter(None, pool.map(create, [through_a, through_b] * 3)))
        for box in made:
            box.kill()
    assert len(made) == 2


def test_a_peer_needs_the_shared_key(fleet, a):
    def shakes_hands(key):
        command = ["openssl", "s_client", "-brief", "-tls1_3", "-psk_identity", "dayfly"]
        command += ["-psk", key, "-connect", f"{a.address}:{PEER_PORT}"]
        done = subprocess.run(command, input=b"", capture_output=True, timeout=TIMEOUT)
        return b"CONNECTION ESTABLISHED" in done.stderr

    key = fleet.nomad.get("/var/dayfly/secret")["Items"]["key"]
    assert shakes_hands(key)
    assert not shakes_hands(f"{int(key, 16) ^ 1:064x}")


def test_nomad_is_told_no_whole_id_and_yet_leads_to_the_sandbox(fleet, a, b, resident):
    job = job_of(resident)
    told = json.dumps([fleet.nomad.get(f"/job/{job}{part}") for part in ("", "/allocations")])
    assert resident.id[:18] in told
    assert resident.id[18:] not in told
    assert a.get(resident).id == b.get(resident).id == resident.id


def test_the_secret_of_the_store_is_in_no_command_line_log_job_or_guest(fleet, a, b, resident):
    def of_processes(file):
        for pid in [*a.processes(), *b.processes()]:
            with suppress(FileNotFoundError, ProcessLookupError):
                yield pid, Path(f"/proc/{pid}/{file}").read_bytes()

    secret = fleet.seaweed.secret
    command_lines = {}
    fleet.proxy.rule = lambda request: (
        command_lines.update(of_processes("cmdline")) if ".dayfly" in request.path else None
    )
    with fleet.only(b):
        child = resident.fork()

    assert any(secret.encode() in text for _, text in of_processes("environ"))
    assert any(b"--berth" in text for text in command_lines.values())
    assert [text for text in command_lines.values() if secret.encode() in text] == []
    assert [path for path in fleet.logs() if secret.encode() in path.read_bytes()] == []
    for job in ("dayfly-sandbox", "dayfly-service", job_of(resident), job_of(child)):
        assert secret not in json.dumps(fleet.nomad.get(f"/job/{job}"))
    assert secret not in shell(child, "env; cat /proc/cmdline /proc/1/environ") + child.logs()
