"""When a template is baked, and what its sandboxes and its rebuilds do to one another."""

import json
import os
import subprocess

import pytest
import xxhash

from cli import TIMEOUT, Sandbox, dayfly, run_shell, start
from templates import STORE, leftovers, template

pytestmark = pytest.mark.long

NAME = "test-bake"
BAKE = STORE / NAME / "bake"
RECIPE = "memory = 256M\nsetup = cat /proc/sys/kernel/random/uuid >/bake-id\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipe")
    with template(NAME, folder, RECIPE, "--no-bake"):
        yield folder


def bake_id():
    return run_shell("cat /bake-id", "--template", NAME)


def is_baked(*wrapper):
    listing = json.loads(subprocess.check_output([*wrapper, "dayfly", "template", "ls", "--json"]))
    return next(one["baked"] for one in listing if one["name"] == NAME)


def fingerprint(path):
    """Returns a hash of a sparse file, without reading its holes."""
    digest = xxhash.xxh64()
    with path.open("rb", buffering=0) as file:
        size, end = os.fstat(file.fileno()).st_size, 0
        while end < size:
            try:
                position = file.seek(end, os.SEEK_DATA)
            except OSError:
                break
            end = file.seek(position, os.SEEK_HOLE)
            digest.update(b"%d:" % position + os.pread(file.fileno(), end - position, position))
    return size, digest.hexdigest()


@pytest.mark.slow
def test_ten_first_uses_at_once_bake_once(folder):
    dayfly("template", "build", NAME, "--no-bake", cwd=folder)
    runs = [start("run", "--template", NAME, "--", "cat", "/bake-id") for _ in range(10)]
    outputs = [run.communicate(timeout=TIMEOUT) for run in runs]

    assert [run.returncode for run in runs] == [0] * 10, outputs
    assert sum(b"baking template" in stderr for _, stderr in outputs) == 1
    assert len({stdout for stdout, _ in outputs}) == 1
    assert leftovers() == []


@pytest.mark.parametrize("part", ["vmm", "agent", "keeper", "cpu", "speculation"])
def test_a_bake_fits_only_its_own_build_and_cpu(folder, part):
    bake_id()
    stamp = (BAKE / "stamp").read_text()
    (BAKE / "stamp").write_text(stamp.replace(f"{part} ", f"{part} 1"))
    assert not is_baked()
    (BAKE / "stamp").write_text(stamp)
    assert is_baked()


NEW_MICROCODE = """
    cpu=/sys/devices/system/cpu/cpu0
    mount -t tmpfs none $cpu && mkdir $cpu/microcode && echo 0xfffffffe >$cpu/microcode/version
    exec "$@"
"""


def test_a_bake_does_not_fit_new_microcode_or_another_host_kernel(folder):
    bake_id()
    assert is_baked("unshare", "--mount", "setarch", "x86_64")
    assert not is_baked("unshare", "--mount", "sh", "-ec", NEW_MICROCODE, "sh")
    assert not is_baked("setarch", "x86_64", "--uname-2.6")


def move_to_another_cpu():
    (BAKE / "stamp").write_text((BAKE / "stamp").read_text().replace("cpu ", "cpu 1"))


def corrupt_the_state():
    state = bytearray((BAKE / "state").read_bytes())
    state[len(state) // 2] ^= 1
    (BAKE / "state").write_bytes(state)


@pytest.mark.slow
@pytest.mark.parametrize("spoil", [move_to_another_cpu, corrupt_the_state])
def test_a_bake_of_no_use_is_redone_unasked(folder, spoil):
    before = bake_id()
    spoil()
    after = bake_id()
    assert after != before
    assert bake_id() == after


def test_runs_never_change_the_template(folder):
    def fingerprints():
        return {path: fingerprint(path) for path in (STORE / NAME).rglob("*") if path.is_file()}

    bake_id()
    before = fingerprints()
    vandal = "head -c 20M /dev/urandom | tee /big >/dev/shm/big; rm /bake-id /bin/ls; sync; echo ok"
    assert run_shell(vandal, "--template", NAME) == "ok"
    assert fingerprints() == before
    assert {BAKE / "memory", BAKE / "disk", STORE / NAME / "root.ext4"} <= set(before)


def test_a_killed_bake_leaves_the_old_one_and_nothing_else(folder):
    before = bake_id()
    with start("template", "bake", NAME) as bake:
        assert b"baking template" in bake.stderr.readline()
        bake.kill()
    assert leftovers() != []
    assert is_baked()
    assert leftovers() == []
    assert bake_id() == before


@pytest.mark.slow
def test_rebuilding_and_removing_harm_no_live_sandbox(folder):
    read_cold = "sync; echo 3 >/proc/sys/vm/drop_caches; cat /bake-id"
    before = bake_id()
    with Sandbox("--template", NAME) as box:
        dayfly("template", "build", NAME, "--no-bake", "--memory", "512M", cwd=folder)
        assert not BAKE.exists()
        assert box.shell(read_cold) == before
        dayfly("template", "rm", NAME)
        assert box.shell(f"{read_cold}; perl -e 'print 6 * 7'").split() == [before, "42"]
        assert box.inspect()["template"] == NAME
    dayfly("template", "build", NAME, "--no-bake", cwd=folder)


@pytest.mark.slow
def test_warm_commands_run_last_and_once_and_one_that_fails_is_only_reported(tmp_path):
    recipe = (
        "memory = 256M\nwarm = echo warm >>/order\nwarm = echo gone >&2; exit 3\n"
        "setup = echo setup >>/order\n"
    )
    with template("test-warm", tmp_path, recipe, "--no-bake") as name:
        said = dayfly("template", "bake", name).stderr.decode()
        assert "status 3, so it may stay slow: gone" in said
        assert run_shell("cat /order", "--template", name).split() == ["setup", "warm"]
