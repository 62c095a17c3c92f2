"""The service under test, and the host on which it runs."""

import base64
import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

CHECKOUT = Path(__file__).resolve().parents[2]
# The network namespace is the tests' own, so the default port is free.
PORT = 7878
# PandaStack's clients ask for "code-interpreter" by default, so the real one needs another name.
CELLS = "cells"
ALIASES = ["--alias", "ubuntu-24.04=base", "--alias", "code-interpreter=base"]
ALIASES += ["--alias", f"{CELLS}=code-interpreter"]
# No test measures time. These only turn a hang into a failure.
TIMEOUT = 120
BAKE_TIMEOUT = 900
RIG_TIMEOUT = 2700


def wait_until(condition, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return result


def check_sealed():
    """Fails unless loopback is the only network interface. Otherwise a third-party client could
    fall back to its default URL and reach its vendor's cloud."""
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "this network namespace is not sealed; use ./dev test"


def control_command():
    """Returns the command that runs host_control.py. If DAYFLY_TEST_IN_RIG is set, the command runs
    in the rig, with that variable's words as its prefix."""
    command = [
        "env",
        "PYTHONPATH=tests/guest:tests/view",
        "/usr/bin/python3",
        "tests/service/host_control.py",
    ]
    if "DAYFLY_TEST_IN_RIG" not in os.environ:
        return command
    rig = ["tools/rig/main.py", "--forward", str(PORT), "--timeout", str(RIG_TIMEOUT)]
    return [*rig, "--", *os.environ["DAYFLY_TEST_IN_RIG"].split(), *command]


class Service:
    """`key` is an ordinary key with ample quotas, and `admin_key` may also change templates."""

    url = f"http://127.0.0.1:{PORT}"

    def __init__(self, templates, aliases=ALIASES):
        self.templates, self.aliases = templates, aliases
        self.calling = threading.Lock()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.control = subprocess.Popen(control_command(), cwd=CHECKOUT, text=True, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        try:
            self.control.communicate(timeout=TIMEOUT)
        finally:
            self.control.kill()

    def open(self):
        """Starts the service for the first time, creates its keys and waits for every template."""
        self.host_env = self.call("environment")
        self.first_output = self.start()
        self.key = self.new_key("tests", "--max-sandboxes", 64, "--max-snapshots", 64)
        self.admin_key = self.new_key("tests-admin", "--admin")
        wait_until(self.is_prepared, BAKE_TIMEOUT)

    def is_prepared(self):
        login = {"Authorization": f"Bearer {self.key}"}
        listed = httpx.get(f"{self.url}/v1/templates", headers=login, timeout=TIMEOUT).json()
        states = {one["name"]: one["status"] for one in listed["items"]}
        assert "failed" not in states.values(), listed
        return all(states[name] == "ready" for name in self.templates)

    def call(self, *call):
        with self.calling:
            print(json.dumps(call), file=self.control.stdin, flush=True)
            line = self.control.stdout.readline()
        assert line, f"the service's host ended with {self.control.wait()}"
        reply = json.loads(line)
        assert "failure" not in reply, reply["failure"]
        return reply["result"]

    def run(self, *command, status=0, input=""):
        """Runs a command as root on the service's host. Checks its status unless `status` is
        None."""
        command = [*map(str, command)]
        done = subprocess.CompletedProcess(command, *self.call("run", command, input))
        assert status in (None, done.returncode), done
        return done

    def audit_log(self):
        return self.run("cat", f"{self.host_env['DAYFLY_HOME']}/service/audit.log").stdout

    def new_key(self, name, *flags):
        return self.run("dayfly", "key", "create", name, *flags).stdout.strip()

    def start(self, *flags, program=("dayflyd",)):
        """Starts the service, sets `pid` to its process id, and returns its start-up output."""
        prepare = [] if "--prepare" in flags else ["--prepare", ",".join(self.templates)]
        self.pid, lines = self.call("start", [*program, *prepare, *self.aliases, *map(str, flags)])
        return lines

    def stop(self, signal_number=signal.SIGTERM):
        return self.call("stop", signal_number)

    def restart(self, *flags):
        self.stop()
        return self.start(*flags)

    @contextmanager
    def restarted(self, *flags):
        """Restarts the service with these flags, and again with the usual ones after the block."""
        try:
            yield self.restart(*flags)
        finally:
            self.restart()

    def publish(self, name, folder):
        """Serves the files of a folder on this machine at http://web.test/NAME/."""
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.publish_files(
            {f"/{name}/{one.relative_to(folder)}": one.read_bytes() for one in files}
        )

    def publish_files(self, files):
        """Serves each body at its path on web.test."""
        self.call(
            "publish", {path: base64.b64encode(body).decode() for path, body in files.items()}
        )

    def web_requests(self):
        """The address, host and path of each request that the test internet's sites have had."""
        return self.call("web_requests")
