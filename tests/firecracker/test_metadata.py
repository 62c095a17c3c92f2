"""The metadata service as a guest sees it. The host has a tap, with no address and no route."""

import hashlib
import json
import socket
from dataclasses import dataclass

import pytest

from microvm import interface
from vmm_process import TIMEOUT, wait_until

DEFAULT_ADDRESS = "169.254.169.254"
CUSTOM_ADDRESS = "169.254.77.7"
TOKEN_PATH = "/latest/api/token"
JSON = "Accept: application/json"
META = {"id": "i-42", "keys": {"first": "ssh"}, "cores": 2}
DATA = {"latest": {"meta-data": META}}


@dataclass
class Answer:
    status: int
    headers: dict
    body: str


@dataclass
class Client:
    """Sends requests to the metadata service from inside a guest."""

    guest: object
    address: str

    def ask(self, path, *headers, method="GET"):
        request = "\\r\\n".join([f"{method} {path} HTTP/1.1", *headers, "", ""])
        text = self.guest.run(f"printf '{request}' | nc {self.address} 80")
        head, _, body = text.partition("\r\n\r\n")
        status, *lines = head.split("\r\n")
        fields = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        return Answer(int(status.split()[1]), fields, body)

    def get(self, path, *headers):
        answer = self.ask(path, *headers)
        assert answer.status == 200, answer
        return answer.body

    def token(self, seconds=21600, header="X-metadata-token"):
        """Requests a session token, and returns the header line that carries it."""
        answer = self.ask(TOKEN_PATH, f"{header}-ttl-seconds: {seconds}", method="PUT")
        assert answer.status == 200, answer
        return f"{header}: {answer.body}"


def connects(guest, address, seconds=1):
    return guest.attempt(f"nc -w {seconds} {address} 80 -e true")[0] == 0


def boot(vmm, taps, **config):
    """Boots a guest that has the metadata service on eth0 only, and returns a Client."""
    interfaces = [interface(f"eth{number}", tap) for number, tap in enumerate(taps)]
    vmm.boot(*interfaces, {"/mmds/config": {"network_interfaces": ["eth0"], **config}})
    for number, tap in enumerate(taps):
        vmm.bring_up(f"eth{number}", tap)
    vmm.run("ip route add 169.254.0.0/16 dev eth0")
    return Client(vmm, config.get("ipv4_address", DEFAULT_ADDRESS))


@pytest.fixture(scope="module")
def taps(new_tap):
    return new_tap(addressed=False), new_tap(addressed=False)


@pytest.fixture(scope="module")
def running_v1(shared_microvm, taps):
    return boot(shared_microvm(), taps)


@pytest.fixture(scope="module")
def running_v2(shared_microvm, new_tap):
    config = {"version": "V2", "ipv4_address": CUSTOM_ADDRESS, "imds_compat": True}
    return boot(shared_microvm(), [new_tap(addressed=False)], **config)


@pytest.fixture
def v1(running_v1):
    running_v1.guest.put("/mmds", DATA)
    return running_v1


@pytest.fixture
def v2(running_v2):
    running_v2.guest.put("/mmds", DATA)
    return running_v2


def test_the_imds_format_lists_keys_and_gives_bare_strings(v1):
    assert sorted(v1.get("/latest/meta-data").split("\n")) == ["cores", "id", "keys/"]
    assert v1.get("/latest/meta-data/keys/") == "first"
    answer = v1.ask("/latest/meta-data/id")
    assert (answer.body, answer.headers["content-type"]) == ("i-42", "text/plain")


def test_json_is_given_to_a_client_that_accepts_it(v1):
    assert json.loads(v1.get("/", JSON)) == DATA
    assert v1.get("/latest/meta-data/cores", JSON) == "2"
    answer = v1.ask("/latest/meta-data/id", JSON)
    assert (answer.body, answer.headers["content-type"]) == ('"i-42"', "application/json")


def test_the_guest_sees_a_patch(v1):
    v1.guest.patch("/mmds", latest={"meta-data": {"id": "i-43", "keys": None}})
    assert json.loads(v1.get("/latest/meta-data", JSON)) == {"id": "i-43", "cores": 2}


def test_a_large_value_arrives_whole(v1):
    value = "".join(f"{number:08}" for number in range(6000))
    v1.guest.put("/mmds", {"large": value})
    digest = v1.guest.run(f"wget -q -O - http://{v1.address}/large | md5sum").split()[0]
    assert digest == hashlib.md5(value.encode()).hexdigest()


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/latest/missing", 404),
        ("GET", "/latest/meta-data/cores", 501),
        ("PUT", "/latest/meta-data/id", 404),
        ("PATCH", "/latest/meta-data/id", 405),
    ],
)
def test_a_wrong_request_gets_its_status(v1, method, path, status):
    assert v1.ask(path, method=method).status == status
    assert v1.guest.get("/mmds") == DATA


def test_v1_gives_tokens_and_does_not_check_them(v1):
    assert v1.get("/latest/meta-data/id", v1.token()) == "i-42"
    assert v1.get("/latest/meta-data/id", "X-metadata-token: wrong") == "i-42"


def test_only_the_chosen_interface_has_the_service(v1, taps):
    address = socket.inet_aton(v1.address)
    with taps[0].sniff() as served, taps[1].sniff() as plain:
        v1.guest.run("ip neigh flush dev eth0")
        assert v1.get("/latest/meta-data/id") == "i-42"
        v1.guest.run(f"ip route add {v1.address} dev eth1")
        answered = connects(v1.guest, v1.address)
        v1.guest.run(f"ip route del {v1.address} dev eth1")
        assert not answered
        wait_until(lambda: address in plain.recv(2048))

        served.setblocking(False)
        with pytest.raises(BlockingIOError):
            while True:
                assert address not in served.recv(2048)


@pytest.mark.parametrize("header", ["X-metadata-token", "X-aws-ec2-metadata-token"])
def test_v2_needs_a_token(v2, header):
    assert v2.ask("/latest/meta-data/id").status == 401
    assert v2.ask("/latest/meta-data/id", f"{header}: wrong").status == 401
    assert v2.get("/latest/meta-data/id", v2.token(header=header)) == "i-42"


def test_v2_refuses_the_token_of_another_machine(v1, v2):
    assert v2.ask("/latest/meta-data/id", v1.token()).status == 401


def test_a_token_expires(v2):
    lasting, brief = v2.token(), v2.token(1)
    wait_until(lambda: v2.ask("/", brief).status == 401)
    assert v2.get("/", lasting) == "latest/"


@pytest.mark.parametrize(
    "headers",
    [
        [],
        ["X-metadata-token-ttl-seconds: 0"],
        ["X-metadata-token-ttl-seconds: 21601"],
        ["X-metadata-token-ttl-seconds: 60", "X-Forwarded-For: 10.77.0.9"],
    ],
    ids=["no-lifetime", "too-short", "too-long", "forwarded"],
)
def test_a_wrong_request_for_a_token_is_refused(v2, headers):
    assert v2.ask(TOKEN_PATH, *headers, method="PUT").status == 400


def test_imds_compat_ignores_what_the_client_accepts(v2):
    assert v2.get("/latest/meta-data/id", v2.token(), JSON) == "i-42"


def test_a_custom_address_replaces_the_default(v2):
    assert connects(v2.guest, CUSTOM_ADDRESS, TIMEOUT // 2)
    assert not connects(v2.guest, DEFAULT_ADDRESS)


def test_a_snapshot_keeps_the_configuration_and_not_the_data(v2, microvm, new_tap):
    snapshot = v2.guest.save()
    v2.guest.resume()
    override = {"iface_id": "eth0", "host_dev_name": new_tap(addressed=False).name}
    clone = Client(microvm().load(snapshot, network_overrides=[override]), CUSTOM_ADDRESS)

    assert clone.ask("/latest/meta-data/id").status == 401
    token = clone.token()
    assert clone.ask("/latest/meta-data/id", token).status == 404
    clone.guest.put("/mmds", {"name": "clone"})
    assert clone.get("/name", token, JSON) == "clone"
