"""The remote browsers that the view page is tested against."""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from dayfly import Client, Sandbox

import view_site
from harness import CHECKOUT, TIMEOUT, Service, wait_until
from internet import OTHER, WEB, issue_certificate
from mock_sandbox import DONE, MockSandbox, frame
from servers import copy, in_thread

KEY_ID = "5a391e00"  # Of tests/samples/key-1.
KEY = f"dfly_{KEY_ID}_{'0' * 48}"
ID = "abcdef01-0000-4000-8000-0123456789ab"
VIEWER_PORT = 9223


def trust(authority, home):
    """Makes the Chromium whose home is that folder trust a certificate authority."""
    (database := home / ".pki/nssdb").mkdir(parents=True)
    certutil = ["certutil", "-d", f"sql:{database}"]
    subprocess.run([*certutil, "-N", "--empty-password"], check=True)
    subprocess.run([*certutil, "-A", "-n", "test", "-t", "C,,"], input=authority, check=True)


class Relay(MockSandbox):
    """A sandbox whose viewer server is a port of this machine."""

    def __init__(self, home, port):
        super().__init__(home, ID)
        self.labels, self.port = {"dayfly/owner": KEY_ID}, port

    def _play(self, peer):
        peer.recv(32)
        peer.sendall(b"OK 1073741824\n")
        assert struct.unpack("<IHHH", peer.recv(10, socket.MSG_WAITALL))[-1] == VIEWER_PORT
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            peer.sendall(frame(DONE))
            in_thread(copy, peer, server)
            copy(server, peer)


@contextmanager
def service_for(home, port, *flags):
    """Runs dayflyd with one sandbox, whose viewer server is at `port`. Yields its URLs."""
    shutil.copytree(CHECKOUT / "tests/samples/key-1", home)
    program = Path(os.environ["DAYFLY_BUILD"], "stage/bin/dayflyd")
    command = [program, "--prepare", "none", "--listen", "127.0.0.1:0", *flags]
    env = os.environ | {"DAYFLY_HOME": str(home)}
    with Relay(home, port), subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as daemon:
        try:
            line = next(one for one in daemon.stdout if one.startswith(b"listening"))
            login = {"Authorization": f"Bearer {KEY}"}
            url = f"{line.split()[-1].decode()}/v1/sandboxes/{ID}/browser"
            yield httpx.get(url, headers=login).raise_for_status().json()
        finally:
            daemon.terminate()


class Remote(ExitStack):
    """Has `view_url` and `watch_url`, two `addresses` of the test site, and its reports."""

    def __init__(self):
        super().__init__()
        self._reports = []

    def reports(self, name):
        self._reports += map(tuple, self._take_reports())
        return [value for kind, value in self._reports if kind == name]

    def forget(self):
        self.reports("")
        self._reports.clear()

    def expect(self, name, value=None):
        """Waits for a report, removes it, and returns its value."""
        found = wait_until(lambda: [one for one in self.reports(name) if value in (None, one)])[0]
        self._reports.remove((name, found))
        return found


class LocalRemote(Remote):
    """The template's own code and the same Chromium, on this machine, behind the real service."""

    addresses = "127.0.0.1", "127.0.0.2"
    unknown_name = "no network"  # What Chromium makes of one, with only a loopback.

    def open(self, folder):
        self.home = folder / "home"
        issue_certificate(folder)
        trust((folder / "ca.pem").read_bytes(), folder)
        self._site = view_site.serve(folder)
        command = [sys.executable, "-B", Path(__file__).with_name("local_browser.py"), folder]
        env = os.environ | {"PYTHONPATH": str(CHECKOUT / "guest/templates/browser")}
        browser = self.enter_context(subprocess.Popen(command, env=env, stdout=subprocess.PIPE))
        self.callback(browser.terminate)
        assert browser.stdout.readline()
        vars(self).update(self.enter_context(service_for(self.home, VIEWER_PORT)))

    def _take_reports(self):
        return [self._site.pop(0) for _ in range(len(self._site))]

    def deny(self, name):
        """Logs a denial, as the gateway would. The name has no address here anyway."""
        event = {"event": "lookup", "verdict": "denied", "name": name, "reason": "a rule denies it"}
        (self.home / "run/sandboxes" / ID / "egress.log").write_text(f"{json.dumps(event)}\n")


class GuestRemote(Remote):
    """A sandbox of the browser template."""

    addresses = WEB, OTHER
    unknown_name = "There is no such site"

    def open(self):
        self._service = self.enter_context(Service(["browser"]))
        self._service.open()
        authority = self._service.call("serve_view_site")
        client = self.enter_context(Client(self._service.url, self._service.key))
        self._box = self.enter_context(Sandbox.create(template="browser", client=client))
        # Chromium has the template's database open already, so it would not see a replacement.
        add = "runuser -u browser -- certutil -A -n test -t C,, -d sql:/home/browser/.pki/nssdb"
        added = self._box.exec(add, stdin=authority, timeout_seconds=TIMEOUT)
        assert added.exit_code == 0, added.stderr
        vars(self).update(vars(self._box.browser))

    def _take_reports(self):
        return self._service.call("view_reports")

    def deny(self, name):
        self._service.run("dayfly", "egress", "set", self._box.id, "--deny", name)
