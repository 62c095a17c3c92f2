"""Started processes and shells, through the service and the Python SDK."""

import asyncio
import queue
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import dayfly
import pytest
from dayfly import AsyncClient, AsyncSandbox, Client, Sandbox

from api import refusal
from harness import TIMEOUT, wait_until


def read_until(pieces, text):
    seen = ""
    while text not in seen:
        seen += next(pieces).text
    return seen


def test_another_client_comes_back_to_a_server_after_a_restart(service, client, box):
    script = "python3 -um http.server 3000 & read -r word; echo got $word; wait"
    server = box.start(script, cwd="/usr")
    assert "//3000-" in box.preview_url(box.wait_for_port(3000, TIMEOUT))
    assert box.ports() == [dayfly.Listener(3000, "0.0.0.0")]
    pieces = server.output(follow=True)
    read_until(pieces, "Serving HTTP")
    service.restart()
    with pytest.raises(dayfly.TransportError):
        list(pieces)

    with Client(service.url, service.key) as other:
        same = Sandbox.get(box.id, client=other).process(server.pid)
        offset = list(same.output())[-1].offset
        same.send_stdin(b"q\n")
        assert read_until(same.output(offset=offset, follow=True), "q\n").strip() == "got q"
        assert same.wait(0.1).running
        same.signal("TERM")
        ended = same.wait()
    assert (ended.exit_code, ended.command, ended.running) == (143, script, False)
    assert ended in box.processes()


def test_a_reader_resumes_anywhere_with_no_gap_or_repeat(box):
    script = (
        r"printf 'é\377'; sleep 0.2; printf b >&2; sleep 0.2; printf '\303'; sleep 1; printf '\251'"
    )
    process = box.start(script)
    pieces = list(process.output(follow=True))
    whole = b"".join(piece.data for piece in pieces)
    assert "".join(piece.text for piece in pieces if piece.stream == "stdout") == "é\ufffdé"
    assert [piece.data for piece in pieces if piece.stream == "stderr"] == [b"b"]
    for offset in range(len(whole) + 1):
        assert b"".join(piece.data for piece in process.output(offset=offset)) == whole[offset:]


def test_every_byte_can_be_output(box):
    process = box.start(["python3", "-c", "import os; os.write(1, bytes(range(256)))"])
    assert b"".join(piece.data for piece in process.output(follow=True)) == bytes(range(256))
    process = box.start(r"printf 'a\0b'")
    assert [piece.text for piece in process.output(follow=True)] == ["a\0b"]


def test_it_is_charged_for_no_earlier_command(box):
    for _ in range(3):
        box.exec("timeout 1 sh -c 'while :; do :; done'")
    assert box.start(["sleep", "999"]).info().cpu_ms < 500


def test_kill_ends_what_an_ended_process_has_left_and_nothing_else(box):
    leader, empty = box.start("setsid sleep 901 &"), box.start("true")
    assert (leader.wait().exit_code, empty.wait().exit_code) == (0, 0)
    other = box.start(["sleep", "902"])
    empty.signal("KILL")
    assert box.exec(["pgrep", "-fx", "sleep 901"]).exit_code == 0
    leader.signal("KILL")
    wait_until(lambda: box.exec(["pgrep", "-fx", "sleep 901"]).exit_code == 1)
    assert other.info().running


def test_a_terminal_takes_keys_after_the_end_of_an_input(box):
    process = box.start("cat; stty raw; echo ready; head -c 3 | tail -c 1; exit 7", tty=True)
    process.close_stdin()
    read_until(process.output(follow=True), "ready")
    process.send_stdin("xyz")
    assert process.wait().exit_code == 7


def test_a_reader_is_told_what_was_dropped(box):
    process = box.start("seq 300000")
    info = process.wait()
    first, *rest = process.output(offset=5)
    assert (first.dropped, {piece.dropped for piece in rest}) == (info.output_start - 5, {0})
    expected = "".join(f"{number}\n" for number in range(1, 300001))[-(1 << 20) :]
    assert first.text + "".join(piece.text for piece in rest) == expected


def test_python_on_a_terminal_answers_keys_as_one_request_carries_them(box):
    python = box.start(["python3", "-q"], tty=True, rows=10, columns=50)
    screen, keys = python.output(follow=True), queue.Queue()
    with ThreadPoolExecutor(1) as pool:
        typing = pool.submit(python.send_stdin, iter(keys.get, None))
        try:
            read_until(screen, ">>> ")
            keys.put(b"import os; os.get_terminal_size()\r")
            read_until(screen, "columns=50, lines=10")
            python.resize(11, 77)
            keys.put(b"os.get_terminal_size()\r")
            read_until(screen, "columns=77, lines=11")
        finally:
            keys.put(None)
        typing.result()
    python.close_stdin()
    assert python.wait().exit_code == 0


def test_much_input_arrives_whole(box):
    process = box.start("wc -c")
    process.send_stdin(bytes(3 << 20))
    process.close_stdin()
    assert [piece.text for piece in process.output(follow=True)] == [f"{3 << 20}\n"]


def test_mistakes_are_named(box):
    with pytest.raises(dayfly.InvalidRequestError, match="absent: command not found"):
        box.start(["absent"])
    with pytest.raises(dayfly.NotFoundError, match="no started process 1"):
        box.process(1).signal()
    with pytest.raises(dayfly.ConflictError, match=r"nothing listens on port 9 after 0\.1 s"):
        box.wait_for_port(9, 0.1)

    process = box.start("sleep 999")
    with pytest.raises(dayfly.InvalidRequestError, match='no signal "STOP IT"'):
        process.signal("STOP IT")
    with pytest.raises(dayfly.ConflictError, match="has no terminal"):
        process.resize(1, 1)
    process.close_stdin()
    with pytest.raises(dayfly.ConflictError, match=r"stdin .* is closed"):
        process.send_stdin("late")
    process.signal(signal.SIGKILL)
    process.wait()
    with pytest.raises(dayfly.ConflictError, match="has ended"):
        process.send_stdin("later")


@pytest.mark.slow
def test_input_that_is_not_read_is_refused_with_its_count(box):
    with pytest.raises(dayfly.ConflictError, match=r"given only the first 6\d{4} bytes"):
        box.start("sleep 60").send_stdin(bytes(1 << 20))


def test_the_routes_answer_as_they_are_described(api, shared_box):
    pid = shared_box.exec(r"printf '\377'; exit 2", detach=True)["pid"]
    ended = shared_box.ok("POST", f"/processes/{pid}/wait")
    assert shared_box.ok("GET", f"/processes/{pid}") == ended
    assert shared_box.ok("GET", "/processes") == {"items": [ended]}
    piece = {"stream": "stdout", "chunk": "\ufffd", "base64": "/w==", "offset": 1, "dropped": 0}
    assert shared_box.ok("GET", f"/processes/{pid}/output") == {"pieces": [piece], "process": ended}
    assert shared_box.ok("POST", "/processes", json={"argv": ["true"]})["command"] == "true"
    assert refusal(shared_box.request("GET", "/processes/x")) == "invalid_request"


def test_a_busy_process_keeps_its_sandbox_awake_and_a_quiet_one_does_not(service, api):
    with (
        service.restarted("--idle", 1),
        api.create(persistent=True) as busy,
        api.create(persistent=True) as quiet,
    ):
        pid = busy.exec("while :; do :; done", detach=True)["pid"]
        for _ in range(2):
            quiet.exec("exec sleep 999", detach=True)
            wait_until(lambda: quiet.status() == "hibernated")
        assert (busy.status(), busy.ok("GET")["ended_at"]) == ("running", None)
        busy.ok("POST", f"/processes/{pid}/signal", json={"signal": "STOP"})
        wait_until(lambda: busy.status() == "hibernated")


def test_a_follower_of_the_log_keeps_nothing_awake(service, api, client):
    with service.restarted("--idle", 2), api.create(persistent=True) as box:
        list(Sandbox.get(box.id, client=client).follow_logs())
        wait_until(lambda: box.status() == "hibernated")


def test_a_shell_remembers_for_any_client(box):
    shell = box.shell()
    assert shell.run("cd /usr; f() { echo $A >&2; return 3; }", env={"A": "é"}).exit_code == 0
    result = box.shell(shell.name).run("pwd; f")
    assert (result.stdout, result.stderr, result.exit_code) == ("/usr\n", "é\n", 3)
    assert box.shell().run("pwd").stdout == "/workspace\n"
    assert shell.run(f"A={'x' * 200_000}; echo ${{#A}}; unset A").stdout == "200000\n"
    output, end = shell.run_stream("echo $PWD")
    assert (output.text, end.exit_code) == ("/usr\n", 0)


def test_the_asyncio_classes_do_the_same(service, box):
    async def tour():
        async with AsyncClient(service.url, service.key) as client:
            same = await AsyncSandbox.get(box.id, client=client)
            process = await same.start("cat")
            await process.send_stdin("é")
            await process.close_stdin()
            assert [piece.text async for piece in process.output(follow=True)] == ["é"]
            assert (await same.process(process.pid).wait()).exit_code == 0
            assert (await same.shell(user="nobody").run("id -un")).stdout == "nobody\n"

    asyncio.run(tour())


def test_the_log_is_followed(box):
    lines = box.follow_logs()
    box.exec("echo one >/dev/console; echo two >/dev/console")
    assert "one" in takewhile("two".__ne__, lines)
    lines.close()
