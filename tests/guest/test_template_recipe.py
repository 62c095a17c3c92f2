"""What a recipe and an image put into a guest."""

import shutil
from pathlib import Path

import pytest

from archives import Layout, entry, symlink, tar
from cli import Sandbox, dayfly, refusal, run_shell
from templates import STORE, leftovers, template

pytestmark = pytest.mark.slow

RECIPE = """
cpus = 4
memory = 4G
disk = 10G
file = app /opt/app
file = "a note" note
env = GREETING=hello there
setup = /opt/app/run >/first
setup = cp /first /second
setup = head -c 4M /dev/urandom | tee /dev/shm/noise | md5sum >/noise.md5
start = sleep 1; echo $$ >/run/service; exec sleep 1d
ready = test -s /run/service
bake_start = yes
"""

# Prints how many pages of the file, and of new memory, lie past 4 GiB.
HIGH_PAGES = """
import ctypes, mmap

def count(memory):
    bytes(memory)
    with open("/proc/self/pagemap", "rb", buffering=0) as table:
        table.seek(ctypes.addressof(ctypes.c_char.from_buffer(memory)) // 4096 * 8)
        entries = memoryview(table.read(len(memory) // 4096 * 8)).cast("Q")
    return sum(entry % 2**55 >= 2**20 for entry in entries)

fresh = mmap.mmap(-1, 4 << 20)
fresh.write(b"1234" * 2**20)
assert bytes(fresh) == b"1234" * 2**20
with open("/dev/shm/noise", "r+b") as file:
    print(count(mmap.mmap(file.fileno(), 0)), count(fresh))
"""


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    (folder / "app").mkdir()
    (folder / "app/run").write_text('#!/bin/sh\necho "$GREETING from $PWD"')
    (folder / "app/run").chmod(0o755)
    (folder / "a note").write_text("noted")
    with template("test-big", folder, RECIPE) as name, Sandbox("--template", name) as box:
        yield box


def test_files_variables_and_setup_commands_are_in_the_guest(big):
    assert big.shell("cat /workspace/note") == "noted"
    assert big.shell("echo $GREETING") == "hello there"
    assert big.shell("cat /second") == "hello there from /workspace"


def test_the_start_command_was_ready_at_the_bake_and_runs_on(big):
    assert big.shell("cat /proc/$(cat /run/service)/comm") == "sleep"
    assert (
        big.shell(f"find /run/service -newermt @{(STORE / 'test-big/bake').stat().st_mtime}") == ""
    )


def test_the_disk_has_its_new_size(big):
    assert int(big.shell("df -BM --output=size / | tr -dc 0-9")) > 9900


def test_each_of_four_vcpus_works(big):
    on_each = (
        "for n in 0 1 2 3; do taskset -c $n sh -c 'sleep 0.01; cut -d\\  -f39 /proc/$$/stat'; done"
    )
    assert big.shell(on_each).split() == ["0", "1", "2", "3"]


def test_memory_past_4_gib_is_restored_and_usable(big):
    assert big.shell("md5sum </dev/shm/noise") == big.shell("cat /noise.md5")
    saved, fresh = map(int, big.exec("python3", "-c", HIGH_PAGES).stdout.split())
    assert saved > 0
    assert fresh > 0


def test_a_failing_setup_command_fails_the_build(tmp_path):
    (tmp_path / "test-bad.recipe").write_text("memory = 256M\nsetup = echo no luck >&2; exit 7")
    assert "ended with status 7: no luck" in refusal("template", "build", "test-bad", cwd=tmp_path)
    assert not (STORE / "test-bad").exists()
    assert leftovers() == []
    assert b"test-bad" not in dayfly("ls", "--json").stdout


@pytest.fixture
def busybox():
    """A tarball of a minimal BusyBox root file system."""
    if not all(map(shutil.which, ["busybox", "umoci", "jq"])):
        pytest.skip("busybox-static, umoci or jq is not installed")
    program = entry("bin/busybox", Path(shutil.which("busybox")).read_bytes(), mode=0o755)
    links = [symlink(f"bin/{name}", "busybox") for name in ("sh", "stat")]
    return tar(program, *links, entry("owned", uid=1000, gid=2000, mode=0o4750))


def test_an_image_runs_with_its_variables_and_owners(tmp_path, busybox):
    layout = Layout(tmp_path / "layout")
    layout.tag("1", layout.image([busybox], ["PATH=/bin", "ONE=image", "TWO=image"]))
    with template(
        "test-image", tmp_path, "image = layout:1\nenv = TWO=recipe\nmemory = 128"
    ) as name:
        assert run_shell("echo $PATH $ONE $TWO", "--template", name) == "/bin image recipe"
        assert run_shell("stat -c '%u %g %a' /owned", "--template", name) == "1000 2000 4750"
