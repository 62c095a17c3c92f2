"""Commands and files: exact bytes, large sizes, and clients that leave."""

import hashlib
import json
import random
from base64 import b64decode, b64encode

import pytest

from api import events, refusal
from harness import wait_until
from wire import Wire, chunk, head

MAX_OUTPUT = 8 << 20
MAX_ARGUMENT = 128 << 10


def test_a_command_takes_its_options(shared_box):
    script = 'echo "$(id -un) $PWD $WORD"; test -t 1'
    options = {"user": "nobody", "cwd": "/tmp", "env": {"WORD": "é"}, "tty": True}
    result = shared_box.exec(argv=["sh", "-c", script], **options)
    assert (result["stdout"], result["exit_code"]) == ("nobody /tmp é\r\n", 0)


def test_run_leaves_no_sandbox(api):
    before = api.ids()
    command = {"cmd": "git clone -q http://web.test/repo.git && cat repo/README.md"}
    sandbox = {"template": "agent", "allow": ["web.test"]}
    result = api.ok("POST", "/v1/run", json={"sandbox": sandbox, "command": command})
    assert result["stdout"] == "# A repository to clone\n", result
    assert api.ids() == before


def test_binary_output_survives(api, shared_box):
    data = random.randbytes(200_000)
    command = {"cmd": "tee /dev/stderr", "stdin_base64": b64encode(data).decode()}
    result = shared_box.exec(**command)
    assert b64decode(result["stdout_base64"]) == b64decode(result["stderr_base64"]) == data

    with api.stream("POST", f"{shared_box.path}/exec/stream", json=command) as response:
        *output, (last, _) = events(response)
    parts = [one for name, one in output if name == "stdout"]
    exact = [
        b64decode(one["base64"]) if "base64" in one else one["chunk"].encode() for one in parts
    ]
    assert (b"".join(exact), last) == (data, "exit")


def test_a_stream_comes_as_it_is_made_and_keeps_characters_whole(api, shared_box):
    script = r"printf 'a\303'; until test -e go; do sleep 0.1; done; printf '\251'"
    with api.stream("POST", f"{shared_box.path}/exec/stream", json={"cmd": script}) as response:
        stream = events(response)
        assert next(stream) == ("stdout", {"chunk": "a"})
        shared_box.write("go", b"")
        assert next(stream) == ("stdout", {"chunk": "é"})


def test_output_past_the_limit_is_cut_and_says_so(shared_box):
    result = shared_box.exec(f"yes 0123456789abcde | head -c {MAX_OUTPUT + 16}; echo end; exit 7")
    start, end = result["stdout"].split("\n[dayfly: 20 bytes of output were left out here]\n")
    assert (len(start + end), end[-4:]) == (MAX_OUTPUT, "end\n")
    assert (result["truncated"], result["exit_code"]) == (True, 7)


def test_a_command_line_may_be_longer_than_an_argument(shared_box):
    text = "é $1 \\ \"'\n" * 20_000
    result = shared_box.exec(
        f"sha256sum <<'END'\n{text}END\necho $# $LINENO; cat; exit 3", stdin_base64="aW4="
    )
    assert result["stdout"] == f"{hashlib.sha256(text.encode()).hexdigest()}  -\n0 20003\nin"
    assert result["exit_code"] == 3


def test_the_largest_arguments_and_variables_run_and_larger_ones_are_refused(shared_box):
    def refused(**command):
        response = shared_box.request("POST", "/exec", json=command)
        assert refusal(response) == "invalid_request"
        return response.json()["error"]

    longest = "x" * (MAX_ARGUMENT - 1)
    assert shared_box.exec(argv=["true", *[longest] * 13], env={"A": longest[2:]})["exit_code"] == 0
    assert (
        shared_box.exec(argv=["true", *[""] * 60_000, *[longest] * 10, longest[:115_000]])[
            "exit_code"
        ]
        == 0
    )
    assert "argument 1 has 131072 bytes" in refused(argv=["true", longest + "x"])
    assert "variable A has 131072 bytes" in refused(cmd="true", env={"A": longest[1:]})
    assert "the limit is 1920" in refused(argv=["true", *[""] * 60_000, *[longest] * 11])
    assert "the limit is 1920" in refused(cmd="#" * (2 << 20))


def test_a_file_larger_than_any_json_body_streams_both_ways(shared_box):
    blocks = [random.randbytes(1 << 20) for _ in range(20)]
    assert shared_box.write("large", iter(blocks))["bytes"] == 20 << 20
    digests = [hashlib.sha256(one).digest() for one in (shared_box.read("large"), b"".join(blocks))]
    assert digests[0] == digests[1]


def test_files_have_modes_and_trees_go_only_on_request(shared_box):
    shared_box.ok("PUT", "/fs", params={"path": "tree/tool", "mode": "750"}, content=b"x")
    assert shared_box.ok("GET", "/fs/stat", params={"path": "tree/tool"})["mode"] == "0750"
    assert shared_box.request("DELETE", "/fs", params={"path": "tree"}).is_client_error
    shared_box.ok("DELETE", "/fs", params={"path": "tree", "recursive": True})
    assert refusal(shared_box.request("GET", "/fs", params={"path": "tree/tool"})) == "not_found"


@pytest.mark.parametrize(
    ("framing", "start"),
    [(f"Content-Length: {2 << 20}", bytes(1 << 20)), ("Transfer-Encoding: chunked", chunk(b"x"))],
    ids=["sized", "chunked"],
)
def test_a_cut_upload_leaves_no_file(api, shared_box, framing, start):
    def is_being_written():
        return "/workspace/cut/" in shared_box.exec("ls -l /proc/[0-9]*/fd")["stdout"]

    with Wire(head(f"PUT {shared_box.path}/fs?path=cut/file", api.key, framing) + start):
        wait_until(is_being_written)
    wait_until(lambda: not is_being_written())
    assert shared_box.shell("ls -A cut") == ""


@pytest.mark.parametrize("route", ["exec", "exec/stream"])
def test_a_hang_up_ends_the_command_and_its_children(api, shared_box, route):
    def sleepers():
        return int(shared_box.exec(argv=["pgrep", "-cx", "sleep"])["stdout"])

    body = json.dumps({"cmd": "setsid sleep 1000 & sleep 1000; true"}).encode()
    with Wire(
        head(f"POST {shared_box.path}/{route}", api.key, f"Content-Length: {len(body)}") + body
    ):
        wait_until(lambda: sleepers() == 2)
    wait_until(lambda: sleepers() == 0)
