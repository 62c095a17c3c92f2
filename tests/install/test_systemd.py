"""The package's units under systemd, as the first process of the rig, which then reboots."""

import shutil
import subprocess
from pathlib import Path

import pytest

from manual import CHECKOUT
from packages import host_with_package

START = Path(__file__).with_name("start-systemd")
CLIENT = r"""
    key=$(jq -r .key /root/.config/dayfly/client.json)
    call() {
        curl -sS --fail-with-body --retry 60 --retry-connrefused --retry-delay 1 \
            -H "Authorization: Bearer $key" ${2:+--json "$2"} "http://127.0.0.1:7878/v1/$1"
    }
    run() {
        call "sandboxes/$id/exec" "$(jq -n --arg script "$1" '{cmd: $script}')" | jq -j .stdout
    }
    state() {
        dayfly inspect --json "$id" | jq -r .state
    }
    count() {
        run 'echo >ask; cat answer'
    }
"""
# The count is only in the memory of a process.
FIRST_BOOT = rf"""
    systemctl enable --now dayflyd
    until [ -s /root/.config/dayfly/client.json ]; do sleep 1; done
    {CLIENT}
    dayfly run -- true
    id=$(call sandboxes '{{"persistent": true}}' | jq -r .id)
    echo "$id" >/root/id
    run 'mkfifo ask answer'
    dayfly exec -d "$id" -- sh -c 'while read _ <ask; do echo $((n += 1)) >answer; done' >/dev/null
    count
    dpkg -i /build/*.deb >&2
    count
"""
LATER_BOOT = rf"""
    id=$(</root/id)
    {CLIENT}
    systemctl is-active dayflyd dayfly-shutdown || true
    state
"""


@pytest.fixture
def boot(tmp_path):
    root = host_with_package(tmp_path / "host", "bookworm", ["systemd-sysv", "udev", "curl", "jq"])
    root.run("dayfly template build base --no-bake")
    disk = tmp_path / "system.ext4"
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root.folder, disk, "32G"], check=True)
    rig = [CHECKOUT / "tools/rig/main.py", "--disk", disk, "--templates", tmp_path / "none"]

    def run(script):
        command = [*rig, "--as-init", "--", START, script]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).splitlines()

    yield run
    shutil.rmtree(tmp_path)


def test_a_persistent_sandbox_keeps_its_process_through_an_upgrade_and_a_reboot(boot):
    assert boot(FIRST_BOOT) == ["1", "2"]
    assert boot(f"{LATER_BOOT} count; state") == ["active", "active", "hibernated", "3", "running"]
    assert boot(f"{LATER_BOOT} dpkg -r dayfly >&2; systemctl is-active dayflyd") == [
        *("active", "active", "hibernated", "inactive")
    ]
