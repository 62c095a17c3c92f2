"""Calls that are slow, large or cut off, at each client, both directly and behind nginx.

Most have a scripted worker in place of a guest. All the slow ones run at the same time.
"""

import asyncio
import json
import random
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise, product

import dayfly
import httpx
import pandastack
import pytest

from contract import SCHEMAS, validate
from each_client import CLIENTS, Outcome, attempt_all, curl
from harness import TIMEOUT
from nginx import make_certificate, nginx
from scripted_front import DATA, ID, ITEM, STDERR, scripted_front

LONG = 45
CAUSE = "the guest has gone; it was not to blame"
HALF = 4 << 20
VALUES = {"exec": "late\n", "stream": "late\n", "create": ID, "wake": ""}
SLOW_CASES = [*product(VALUES, ["slow", "far", "late", "far-and-late"]), ("exec", "chatty")]
EVERYWHERE = list(product(CLIENTS, ["direct", "nginx"]))
everywhere = pytest.mark.parametrize(("client", "way"), EVERYWHERE)


def slow(worker):
    worker.accept()
    time.sleep(LONG)
    worker.succeed()


def far(worker):
    """Plays a worker that takes a long time to find the sandbox's node."""
    worker.accept(after=LONG)
    worker.succeed()


def chatty(worker):
    worker.accept()
    for _ in range(LONG):
        worker.send(DATA, b".")
        time.sleep(1)
    worker.succeed()


def late(worker):
    worker.accept()
    if worker.call["op"] == "exec":
        worker.send(DATA, b"so far")
        worker.send(STDERR, b"no line's end")
    time.sleep(LONG)
    worker.fail(CAUSE)


def far_and_late(worker):
    time.sleep(LONG)
    worker.fail(CAUSE)


def quick(worker):
    worker.accept()
    worker.fail(CAUSE)


def sending(ending, size=None):
    """Sends 100,000 bytes. A file may have a size, which is then announced."""

    def script(worker):
        worker.accept()
        if size and worker.call["op"] == "read_file":
            worker.send(ITEM, {"size": size})
        worker.send_bytes(b"x" * 100_000)
        ending(worker)

    return script


def finish(worker):
    worker.succeed(b"")


def fail(worker):
    worker.fail(CAUSE)


def printing(stdout, stderr=b""):
    def script(worker):
        worker.accept()
        worker.send_bytes(stderr, STDERR)
        worker.succeed(stdout)

    return script


SCRIPTS = {"slow": slow, "far": far, "chatty": chatty, "late": late, "far-and-late": far_and_late}
SCRIPTS |= {"quick": quick, "whole": sending(finish), "whole-sized": sending(finish, 100_000)}
SCRIPTS |= {"cut": sending(fail), "cut-sized": sending(fail, 100_001)}
SCRIPTS |= {"crash": sending(lambda worker: None)}


@pytest.fixture(scope="module")
def urls(sealed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    trusted = str(make_certificate(folder))
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name in "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS".split():
            patch.setenv(name, trusted)
        port = stack.enter_context(scripted_front(SCRIPTS))
        yield {
            "direct": f"http://127.0.0.1:{port}",
            "nginx": stack.enter_context(nginx(folder, 8444, port)),
            "nginx-1.0": stack.enter_context(nginx(folder, 8445, port, "proxy_http_version 1.1;")),
            # As any nginx does on the last request that it allows a connection.
            "nginx-closing": stack.enter_context(
                nginx(folder, 8446, port, more="keepalive_timeout 0;")
            ),
        }


def post(url, path, key, **options):
    """Returns the response, its body, and its longest silence."""
    headers = {"Authorization": f"Bearer {key}"} | options.pop("headers", {})
    times, pieces = [time.monotonic()], []
    with httpx.stream("POST", url + path, headers=headers, timeout=TIMEOUT, **options) as response:
        for piece in response.iter_bytes():
            times.append(time.monotonic())
            pieces.append(piece)
    return response, b"".join(pieces), max((b - a for a, b in pairwise(times)), default=None)


def wake_with_asyncio(url):
    async def wake():
        async with dayfly.AsyncClient(url, "late") as client:
            await (await dayfly.AsyncSandbox.get(ID, client=client)).wake()

    asyncio.run(wake())


@pytest.fixture(scope="module")
def begun(urls):
    """Starts all the slow calls at once and provides their futures."""
    direct, box, asks = urls["direct"], f"/v1/sandboxes/{ID}", {"Dayfly-Late-Errors": "1"}
    calls = {pair: (attempt_all, pair[0], urls[pair[1]], SLOW_CASES) for pair in EVERYWHERE}
    calls |= {
        "closing": (
            attempt_all,
            "pandastack-typescript",
            urls["nginx-closing"],
            [("create", "late")],
        ),
        "exec": (post, direct, f"{box}/exec", "late"),
        "create": (post, direct, "/v1/sandboxes", "slow"),
        "wake": (post, direct, f"{box}/wake", "slow"),
        "asked": (lambda: post(direct, f"{box}/wake", "slow", headers=asks),),
        "asyncio": (wake_with_asyncio, direct),
    }
    with ThreadPoolExecutor(len(calls)) as pool:
        yield {name: pool.submit(*call) for name, call in calls.items()}


def test_a_guest_may_be_quiet_for_longer_than_pandastack_waits(service, api, begun):
    client = pandastack.Client(api_url=service.url, api_key=service.key)
    with api.create() as box, api.create() as doomed, ThreadPoolExecutor() as pool:
        quiet, killed = (
            pool.submit(
                client.sandboxes.get(one.id).exec, "sleep 45; echo late", timeout_seconds=90
            )
            for one in (box, doomed)
        )
        time.sleep(20)
        doomed.ok("DELETE")
        assert (quiet.result().stdout, quiet.result().exit_code) == ("late\n", 0)
    assert killed.result().exit_code == 125
    assert killed.result().stderr.startswith("dayfly: the command had started, and was cut off")


@everywhere
def test_a_long_call_returns(begun, client, way):
    outcomes = begun[client, way].result()
    for call, script in product(VALUES, ["slow", "far"]):
        assert outcomes[call, script] == Outcome(VALUES[call]), (call, script)
    assert outcomes["exec", "chatty"] == Outcome("." * LONG + "late\n")


@everywhere
def test_a_call_that_fails_late_fails_with_its_cause(begun, client, way):
    # These clients show nothing of a body that is cut.
    untold = {
        ("pandastack-python", "nginx"): ["create", "wake"],
        ("pandastack-typescript", "direct"): ["create"],
        ("pandastack-typescript", "nginx"): ["create"],
    }.get((client, way), [])
    outcomes = begun[client, way].result()
    for call, script in product(VALUES, ["late", "far-and-late"]):
        error = outcomes[call, script].error
        assert error, (call, script)
        assert call in untold or all(part in error for part in CAUSE.split(";")), (call, script)


def test_a_late_failure_is_no_result_to_a_client_that_misses_the_cut(begun):
    assert begun["closing"].result()["create", "late"].error


def test_a_late_failure_has_its_class_and_its_status_in_the_sdks(begun):
    for client, call in product(["python", "typescript"], ["exec", "create", "wake"]):
        assert begun[client, "nginx"].result()[call, "late"].status == 409, (client, call)
    with pytest.raises(dayfly.ConflictError, match=CAUSE):
        begun["asyncio"].result()


def test_a_command_that_is_cut_off_late_keeps_its_output(begun):
    _, body, _ = begun["exec"].result()
    result = json.loads(body)
    validate(SCHEMAS["Result"], result)
    assert (result["error"], result["code"], result["exit_code"]) == (CAUSE, "conflict", 125)
    assert (result["stdout"], result["stderr"]) == ("so far", f"no line's end\ndayfly: {CAUSE}\n")


def test_silences_are_short_where_the_client_will_read_the_body(begun):
    for name, status, longest in (("exec", 200, 25), ("asked", 200, 25), ("create", 201, LONG - 1)):
        response, _, silence = begun[name].result()
        assert (response.status_code, silence < longest) == (status, True), name
    assert json.loads(begun["asked"].result()[1]) == {}
    assert begun["wake"].result()[0].status_code == 204


@everywhere
def test_a_quick_failure_keeps_its_status(urls, client, way):
    cases = [(call, "quick") for call in [*VALUES, "download"]]
    for case, outcome in attempt_all(client, urls[way], cases).items():
        assert (outcome.status, CAUSE in outcome.error) == (409, True), case


@pytest.mark.parametrize(("client", "way"), [*EVERYWHERE, *product(CLIENTS, ["nginx-1.0"])])
def test_a_download_or_a_stream_that_breaks_off_fails(urls, client, way):
    cases = list(
        product(["download", "stream"], ["whole", "whole-sized", "cut", "cut-sized", "crash"])
    )
    for (call, script), outcome in attempt_all(client, urls[way], cases).items():
        assert outcome.value == ("x" * 100_000 if "whole" in script else None), (call, script)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_download_that_breaks_off_fails_on_a_connection_that_was_to_close(urls, client):
    cases = [("download", "whole-sized"), ("download", "cut-sized")]
    whole, cut = attempt_all(client, urls["nginx-closing"], cases).values()
    assert (whole.value, cut.value) == ("x" * 100_000, None)


def test_a_download_that_breaks_off_fails_without_chunks(urls):
    assert curl(urls["nginx"], "download", "cut-sized", ["--http1.0"]).error
    assert curl(urls["direct"], "download", "whole", ["--http1.0"]).value == "x" * 100_000
    assert "reset" in curl(urls["direct"], "download", "cut", ["--http1.0"]).error


@pytest.mark.parametrize("mishap", ["kill", "shrink"])
def test_a_download_fails_when_its_file_goes(service, api, mishap):
    with api.create() as box, dayfly.Client(service.url, service.key) as client:
        box.shell("truncate -s 1G large")
        pieces = dayfly.Sandbox.get(box.id, client=client).filesystem.read_stream("large")
        next(pieces)
        if mishap == "kill":
            box.ok("DELETE")
        else:
            box.shell(": >large")
        with pytest.raises(dayfly.TransportError):
            sum(map(len, pieces))


def test_a_large_file_has_a_length_even_as_it_grows_and_the_kernels_files_are_whole(api):
    with api.create() as box:
        box.shell("head -c 1000001 /dev/zero >log")
        box.exec("while :; do echo more; done >>log", detach=True)
        response = box.request("GET", "/fs", params={"path": "log"})
        assert int(response.headers["Content-Length"]) == len(response.content) >= 1_000_001
        for path in ("/proc/version", "/sys/class/net/lo/mtu"):
            assert box.read(path).decode() == box.exec(argv=["cat", path])["stdout"]


def line(left_out):
    return b"\n[dayfly: %d bytes of output were left out here]\n" % left_out


def run(urls, monkeypatch, *streams):
    monkeypatch.setitem(SCRIPTS, "this", printing(*streams))
    return json.loads(post(urls["direct"], f"/v1/sandboxes/{ID}/exec", "this")[1])


@pytest.mark.parametrize("client", CLIENTS)
def test_cut_output_keeps_both_ends_and_says_so_in_its_text(urls, monkeypatch, client):
    output = b"first" + b"-" * (2 * HALF + 990) + b"final"
    monkeypatch.setitem(SCRIPTS, "this", printing(output))
    (outcome,) = attempt_all(client, urls["nginx"], [("exec", "this")]).values()
    start, middle, end = outcome.value.encode().partition(line(1000))
    assert (start == output[:HALF], middle, end == output[-HALF:]) == (True, line(1000), True)


@pytest.mark.parametrize("size", [2 * HALF, 2 * HALF + 1, 3 * HALF + 12345])
def test_the_exact_bytes_are_cut_as_the_text_is(urls, monkeypatch, size):
    # No byte is part of a character, so the cuts do not move.
    output = random.randbytes(size).translate(bytes(byte % 128 or 255 for byte in range(256)))
    result = run(urls, monkeypatch, b"whole", output)
    kept = output[:HALF] + line(size - 2 * HALF) * (size > 2 * HALF) + output[-HALF:]
    assert (result["stdout"], result["truncated"]) == ("whole", size > 2 * HALF)
    same = [b64decode(result["stderr_base64"]) == kept]
    assert [*same, result["stderr"] == kept.decode(errors="replace")] == [True, True]


@pytest.mark.parametrize("shift", range(4))
def test_no_cut_splits_a_character(urls, monkeypatch, shift):
    output = b"a" * shift + "😀".encode() * (3 * HALF // 4) + b"z" * shift
    result = run(urls, monkeypatch, output)
    start, said, end = result["stdout"].encode().split(b"\n")
    assert "stdout_base64" not in result
    assert (output.startswith(start), output.endswith(end)) == (True, True)
    assert min(len(start), len(end)) >= HALF - 3
    assert said == line(len(output) - len(start) - len(end)).strip()
