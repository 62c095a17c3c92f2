"""What a fork's children have, and what its parent keeps."""

import json
import resource
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

import layer_file
from cli import TIMEOUT, Sandbox, dayfly, refusal, start, wait_until
from host import status, traces
from internet import ECHO, OTHER, WEB
from networked import REFUSED, Guest
from servers import BANNER
from stored import layers, snapshot, stack
from templates import template

# Adds whatever is written to "in", and answers with the sum. Only its memory has the sum.
COUNTER = """mkfifo in out; sum=0
while :; do read step <in; sum=$((sum + step)); echo $sum >out; done"""

# Holds a connection to the outside and one to itself. After a signal, it says how each fares.
HOLDER = """import signal, socket, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
listener = socket.create_server(("", 7000))
inside = [socket.create_connection((host, 7000)) for host in ("127.0.0.1", "198.18.0.2")]
accepted = [listener.accept()[0] for _ in inside]
_, web, port = sys.argv
outside = [socket.create_connection((host, port)) for host in (web, "::ffff:" + web)]
for one in outside:
    one.recv(100)
    one.setblocking(False)

def fate(connection):
    try:
        return repr(connection.recv(100, socket.MSG_DONTWAIT))
    except BlockingIOError:
        return "open"
    except ConnectionError:
        return "reset"

while True:
    with open("fates", "w") as fates:
        signal.sigwait([signal.SIGUSR1])
        print(*map(fate, outside + inside + accepted), file=fates)
"""


def count(sandbox, step):
    return int(sandbox.shell(f"echo {step} >in; cat out"))


def test_each_child_goes_on_from_one_instant_and_writes_for_itself(box):
    box.exec("sh", "-c", COUNTER, flags=["-d"])
    box.shell("until [ -p out ]; do sleep 0.1; done; echo before >disk; sync")
    assert count(box, 100) == 100
    with ExitStack() as family:
        everyone = [box, *map(family.enter_context, box.brood(3))]
        assert [count(one, number) for number, one in enumerate(everyone)] == [100, 101, 102, 103]
        for number, one in enumerate(everyone):
            one.shell(f"echo {number} >>disk; sync; echo 3 >/proc/sys/vm/drop_caches")
        for number, one in enumerate(everyone):
            assert (count(one, 0), one.shell("cat disk")) == (100 + number, f"before\n{number}")

        infos = [one.inspect() for one in everyone]
        identities = [
            [one.shell("hostname") for one in everyone],
            [one.shell("od -N16 -tx /dev/urandom") for one in everyone],
            [dayfly("egress", "show", one.id).stdout.split()[3] for one in everyone],
            [status(info["vmm_pid"])["Uid"] for info in infos],
        ]
        assert [len(set(each)) for each in identities] == [4] * 4
        shared = [[one.st_ino for _, one in layers(info["keeper_pid"], 512)] for info in infos]
        assert len(shared[0]) == 1 and shared == [shared[0]] * 4


def test_labels_and_policy_are_inherited_unless_options_change_them(internet):
    flags = ["--allow", WEB, "--label", "a=1", "--label", "b=2", "--ttl", "5m"]
    with Guest(*flags) as parent, parent.fork() as plain:
        assert plain.inspect()["labels"] == {"a": "1", "b": "2"}
        assert plain.inspect()["ttl_left_ms"] > 50 * 60_000
        assert [plain.probe.greeting(host, ECHO) for host in (WEB, OTHER)] == [BANNER, REFUSED]

        parent.set("--allow", OTHER, "--egress-rate", "1M")
        with parent.fork("--label", "b=3", "--persistent", "--deny", f"{OTHER}:80") as changed:
            info, policy = changed.inspect(), changed.show()
            assert (info["labels"], info["ttl_left_ms"]) == ({"a": "1", "b": "3"}, None)
            assert [policy[key] for key in ("allow", "deny", "rate")] == [
                [OTHER],
                [f"{OTHER}:80"],
                1 << 20,
            ]
        assert (parent.inspect()["labels"]["b"], parent.show()["deny"]) == ("2", [])


def test_a_command_in_flight_keeps_its_streams_in_the_parent_and_is_detached_in_a_child(box):
    script = 'echo up; read line; head -c 300000 /dev/zero; echo "got $line" >got; exec sleep 600'
    with start("exec", "-i", box.id, "--", "sh", "-c", script) as command:
        assert command.stdout.readline() == b"up\n"
        with box.fork() as child:
            command.stdin.write(b"this\n")
            command.stdin.flush()
            assert command.stdout.read(300000) == bytes(300000)
            await_got = "until [ -s got ]; do sleep 0.1; done; cat got"
            assert [one.shell(await_got) for one in (box, child)] == ["got this", "got"]

            command.kill()
            wait_until(lambda: box.exec("pgrep", "sleep", status=None).returncode == 1)
            child.exec("pgrep", "sleep")


@pytest.mark.slow
def test_a_detached_command_keeps_its_time_out_and_its_terminal(box):
    script = "echo up; while :; do echo more || exit; sleep 0.1; done"
    commands = [
        start("exec", *flags, box.id, "--", "sh", "-c", script, name)
        for name, flags in {"limited": ["--timeout", "10"], "terminal": ["-t"]}.items()
    ]
    assert [command.stdout.readline().strip() for command in commands] == [b"up"] * 2
    with box.fork() as child:
        child.exec("pgrep", "-f", "limited")
        wait_until(lambda: child.exec("pgrep", "-f", "limited", status=None).returncode == 1)
        child.exec("pgrep", "-f", "terminal")
    for command in commands:
        command.kill()
        command.communicate()


def test_only_connections_to_the_outside_are_reset_and_only_in_a_copy(internet):
    def fates(sandbox):
        return sandbox.shell(f"exec 3<fates; kill -USR1 {pid}; head -n 1 <&3").split()

    kept, severed = ["open"] * 6, ["reset"] * 2 + ["open"] * 4
    with Guest() as parent:
        parent.exec("mkfifo", "fates")
        pid = int(parent.exec("python3", "-c", HOLDER, WEB, ECHO, flags=["-d"]).stdout)
        assert fates(parent) == kept
        with parent.fork() as child:
            assert fates(child) == severed
            assert child.probe.greeting(WEB, ECHO) == BANNER
        with snapshot(parent), Sandbox("--from", "test") as restored:
            assert fates(restored) == severed
        assert fates(parent) == kept
        dayfly("hibernate", parent.id)
        dayfly("wake", parent.id)
        assert fates(parent) == severed


def follow_stdout(stream):
    checksum = blocks = 0
    while record := stream.read((1 << 16) + 4):
        checksum = zlib.crc32(record[:-4], checksum)
        assert checksum.to_bytes(4) == record[-4:]
        blocks += 1
    return blocks


def check_disk(folder, image):
    base, *above = stack(folder, "disk")
    subprocess.run(["cp", "--sparse=always", base, image], check=True)
    for layer in above:
        layer_file.apply(layer, image)
    for flags in (["-p", "-E", "journal_only"], ["-fn"]):
        done = subprocess.run(["e2fsck", *flags, image], capture_output=True, timeout=TIMEOUT)
        assert done.returncode == 0, done
    image.unlink()


@pytest.mark.slow
def test_forks_amid_heavy_traffic_on_two_vcpus_are_sound(internet, tmp_path):
    def verdict(sandbox):
        return sandbox.shell(
            "cd /dev/shm; touch stop; until [ -s verdict ]; do sleep 0.2; done; cat verdict"
        )

    source = Path(__file__).with_name("churn.py").read_text()
    with (
        template("pair", tmp_path, "cpus = 2"),
        ThreadPoolExecutor() as pool,
        Sandbox("--template", "pair") as parent,
    ):
        churn = start("exec", parent.id, "--", "python3", "-S", "-c", source, WEB, ECHO)
        followed = pool.submit(follow_stdout, churn.stdout)
        parent.shell("until [ -e file15 -a -s slots -a -e /dev/shm/connected ]; do sleep 0.2; done")
        with parent.fork() as child, child.fork() as grandchild:
            for one in (parent, grandchild):
                dayfly("pause", one.id)
            child.shell("until [ -s /dev/shm/resets ]; do sleep 0.2; done")
            assert verdict(child) == "sound"
            with snapshot(grandchild) as folder:
                check_disk(folder, tmp_path / "disk")
            dayfly("resume", grandchild.id)
            assert verdict(grandchild) == "sound"
        dayfly("resume", parent.id)

        assert verdict(parent) == "sound"
        parent.exec("test", "-e", "/dev/shm/resets", status=1)
        assert followed.result(TIMEOUT) >= 128
        assert churn.communicate()[1] == b""


@pytest.mark.slow
def test_a_chain_of_50_has_every_write_and_leaves_nothing(baked):
    before = traces()
    last = Sandbox()
    try:
        for number in range(50):
            last.shell(f"echo {number} >>/dev/shm/log; echo {number} >{number}; sync {number}")
            with last:
                last = last.fork()
        last.shell("echo 3 >/proc/sys/vm/drop_caches")
        expected = [str(number) for number in range(50)]
        assert last.shell("cat /dev/shm/log").split() == expected
        assert last.exec("cat", *expected).stdout.decode().split() == expected
    finally:
        dayfly("kill", last.id)
    assert not traces() - before


@pytest.mark.parametrize("stride", [2, 3])
@pytest.mark.slow
def test_a_guest_that_wrote_scattered_pages(box, stride):
    script = """import mmap, os, sys
memory = mmap.mmap(os.open("/dev/shm/pages", os.O_RDWR), 0)
step = 4096 * int(sys.argv[1])
if sys.argv[2] == "write":
    memory[::step] = b"x" * len(memory[::step])
print(memory[::4096].count(b"x"), memory[::step].count(b"x"))"""
    box.shell("head -c 48M /dev/zero >/dev/shm/pages")
    with box.fork() as parent:
        marked = parent.exec("python3", "-c", script, stride, "write").stdout
        assert marked.split() == [b"%d" % (12288 // stride)] * 2
        with parent.fork() as child:
            assert child.exec("python3", "-c", script, stride, "read").stdout == marked


def test_a_paused_parent_stays_paused_and_its_children_run(box):
    dayfly("pause", box.id)
    done = json.loads(dayfly("fork", "--json", box.id).stdout)
    with Sandbox.adopt(done["ids"][0].encode()) as child:
        assert (child.shell("echo up"), box.inspect()["state"]) == ("up", "paused")
    assert done["parent_paused_us"] > 0
    dayfly("resume", box.id)
    assert box.shell("echo up") == "up"


def test_forks_at_the_same_time_take_turns(box):
    forks = [start("fork", box.id) for _ in range(3)]
    with ExitStack() as family:
        children = [family.enter_context(Sandbox.adopt(one.communicate()[0])) for one in forks]
        assert len({child.shell("hostname") for child in children}) == 3


def test_a_fork_makes_all_its_children_or_none(box):
    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))

    before = traces()
    assert "Too many open files" in refusal("fork", "-n", 20, box.id, preexec_fn=few_descriptors)
    assert "not KEY=VALUE" in refusal("fork", "--label", "bare", box.id)
    with open("/dev/full", "wb") as full:
        assert subprocess.run(["dayfly", "fork", box.id], stdout=full).returncode == 125
    assert not traces() - before
    assert box.shell("echo up") == "up"
