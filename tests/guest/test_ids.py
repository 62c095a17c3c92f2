"""An id is a credential, so the host's other users cannot read a whole one."""

import subprocess

from cli import TIMEOUT, Sandbox, start
from networked import Guest

# All that the kernel and the file system tell a user who has no privilege.
SNOOP = """
    cd /proc
    cat [0-9]*/cmdline [0-9]*/cgroup [0-9]*/mountinfo [0-9]*/environ [0-9]*/task/*/comm
    cat [0-9]*/net/unix [0-9]*/net/dev locks
    ip -details link
    find /run /sys/fs/cgroup /dev/shm "$DAYFLY_HOME"
"""


def snoop():
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    done = subprocess.run([*nobody, "sh", "-c", SNOOP], capture_output=True, timeout=TIMEOUT)
    return done.stdout.decode(errors="replace")


def test_another_user_finds_no_whole_id(internet):
    with (
        Guest() as guest,
        start("create", "--foreground") as supervisor,
        Sandbox.adopt(supervisor.stdout.readline()) as attached,
    ):
        guest.curl("http://web.test/")
        with start("exec", guest.id, "sh", "-c", "echo up; sleep 600") as command:
            command.stdout.readline()
            seen = snoop()
            command.kill()

    assert "dayfly-gateway" in seen
    assert f"dayfly/{guest.id[:18]}" in seen and f"dayfly-{attached.id[:18]}" in seen
    assert f"dayfly-keeper\0{guest.id[:18]}" in seen and f"exec\0{guest.id[:18]}" in seen
    assert guest.id[19:] not in seen and attached.id[19:] not in seen
