"""The docs' examples of the commands, of the library and of the VMM."""

import json
import subprocess
from pathlib import Path

import pytest

from cli import Sandbox, dayfly, wait_until
from manual import CHECKOUT, example, shell
from repository import bare_repository
from vmm_linux import template_file, write_initrd
from vmm_process import Snapshot, Vmm
from vmm_shell import PROMPT

pytestmark = pytest.mark.slow

PROJECT = "import os; os.mkdir('results'); open('results/answer', 'w').write('42'); print('done')"


@pytest.fixture(autouse=True)
def _tidy(baked):
    yield
    shell("dayfly ls -q | xargs -r dayfly kill", "/")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_text(PROJECT)
    return tmp_path


def test_the_readme(project):
    assert shell(example("README.md", "dayfly fork"), project).split()[:2] == ["HELLO", "done"]
    assert dayfly("ls", "-q").stdout == b""


def test_the_commands(project):
    assert shell(example("docs/cli.md", "dayfly cp"), project).split()[:2] == ["HELLO", "done"]
    assert (project / "results/answer").read_text() == "42"


def test_persistence(tmp_path):
    lines = shell(example("docs/persistence.md", "dayfly wake"), tmp_path).splitlines()
    assert "state      stopped" in lines and "work" in lines
    assert lines[-1].endswith("it was killed")


def test_the_network(tmp_path, internet):
    stand_ins = {
        "job.py": "-c 'print(42)'",
        # The log goes on until its sandbox ends.
        'dayfly egress log --follow "$id"': """
            dayfly egress log --follow "$id" | while read -r line; do
                echo "$line"; [[ $line != *ads.* ]] || dayfly kill "$id"
            done &
            ! dayfly exec "$id" -- getent ahostsv4 ads.web.test
            wait $!
        """,
    }
    lines = shell(example("docs/network.md", "egress set", stand_ins), tmp_path).splitlines()
    assert lines[0] == "42"
    assert any("ads.web.test" in line and "denied" in line for line in lines[1:])


def test_a_port(tmp_path):
    with Sandbox() as box:
        box.shell("echo served >index.html")
        box.exec("python3", "-m", "http.server", "8000", flags=["-d"])
        wait_until(lambda: box.shell("curl -s localhost:8000", status=None))
        script = "id=$0; " + example("docs/network.md", "dayfly port")
        assert shell(script, tmp_path, box.id) == "served\n"


def test_snapshots(tmp_path, internet):
    bare = bare_repository(tmp_path, {"try": "#!/bin/sh\necho tried"})
    files = (path for path in bare.rglob("*") if path.is_file())
    internet.web.files |= {f"/project.git/{p.relative_to(bare)}": p.read_bytes() for p in files}
    try:
        printed = shell(example("docs/snapshots.md", "hibernate"), tmp_path).split()
    finally:
        dayfly("snapshot", "rm", "cloned", status=None)
    assert (printed.count("tried"), printed.count("try")) == (3, 1)


def test_the_library(tmp_path):
    body = example("docs/library.md", "dayfly_create")
    (tmp_path / "a.c").write_text(f"#include <stdio.h>\n#include <dayfly.h>\nint main() {{{body}}}")
    script = 'cc a.c -Werror -I"$0/include" -L"$0/lib" -ldayfly; LD_LIBRARY_PATH=$0/lib ./a.out'
    assert shell(script, tmp_path, CHECKOUT / "build/stage") == "status 7\n"


def test_the_vmm(tmp_path):
    (tmp_path / "vmlinux").symlink_to(template_file("kernel"))
    write_initrd(tmp_path / "initrd")
    (tmp_path / "root.ext4").write_bytes(bytes(1 << 20))
    script = example("docs/vmm.md", "machine.json", {"dayfly-vmm": "exec dayfly-vmm"})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["bash", "-ec", script], cwd=tmp_path, **pipes) as vmm:
        try:
            console = b""
            while PROMPT not in console:
                console += (data := vmm.stdout.read1())
                assert data, console
            assert shell(example("docs/vmm.md", "Paused"), tmp_path) == ""
        finally:
            vmm.kill()

    def restore(name, snapshot, **fields):
        vmm = Vmm(tmp_path / name)
        try:
            vmm.load(snapshot, **fields)
            vmm.type(b"echo $((6 * 7))\n")
            vmm.read_until(b"42")
            return vmm.save()
        finally:
            vmm.close()

    for name in ("first", "second"):
        (tmp_path / name).with_suffix(".top").touch()
    drive = {"drive_id": "root", "path_on_host": tmp_path / "root.ext4", "top": "../first.top"}
    first = Snapshot(tmp_path / "state", tmp_path / "memory")
    second = restore("first", first, drive_overrides=[drive])
    tops = {"saved.top": "../first.top", "new.top": "../second.top"}
    restore("second", second, **json.loads(f"{{{example('docs/vmm.md', 'saved.top', tops)}}}"))
    assert (tmp_path / "second.top").stat().st_size > 0


def in_empty_folder(folder, script):
    return shell(f"mount -t tmpfs empty {folder}\n{script}", CHECKOUT, prefix=["unshare", "-m"])


def test_the_jailer():
    stand_ins = {
        "curl": """
            trap 'kill "$(cat /srv/jailer/dayfly-vmm/vm1/root/*.pid)"' EXIT
            curl --retry 60 --retry-delay 1 --retry-all-errors"""
    }
    printed = in_empty_folder("/srv", example("docs/jailer.md", "--daemonize", stand_ins))
    assert json.loads(printed)["id"] == "vm1"


def test_firecrackers_names():
    script = example("docs/firecracker.md", "install") + "hash -r; firecracker --version"
    assert in_empty_folder(Path("/usr/local/bin"), script).startswith("Firecracker v1.16.1")
