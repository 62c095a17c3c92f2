"""Runs as root on the service's host, with the test internet, and does there what the tests ask.

Each line of its input is a call of a method of HostControl, in JSON, and it prints the result.
"""

import base64
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import view_site
from cli import clear_store
from internet import RESOLVER, Internet, namespace

TIMEOUT = 120


class HostControl:
    def __init__(self, folder):
        self.internet = Internet(folder)
        self.daemon = None
        os.environ["DAYFLY_RESOLV_CONF"] = self.internet.resolv_conf(RESOLVER)
        os.environ["SSL_CERT_FILE"] = str(folder / "ca.pem")
        os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
        # The user who ran sudo could not save the first key there.
        os.environ.pop("SUDO_UID", None)

    def environment(self):
        return dict(os.environ)

    def run(self, command, stdin):
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=TIMEOUT)
        return done.returncode, *(
            out.decode(errors="replace") for out in (done.stdout, done.stderr)
        )

    def start(self, command):
        """Returns its process id, and what it printed until it listened."""
        self.daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        lines = []
        for line in self.daemon.stdout:
            lines.append(line.decode().strip())
            if line.startswith(b"listening on "):
                return self.daemon.pid, lines
        raise RuntimeError(f"{command} ended with {self.daemon.wait()}")

    def stop(self, signal_number):
        daemon, self.daemon = self.daemon, None
        if daemon is None:
            return None
        daemon.send_signal(signal_number)
        try:
            return daemon.wait(TIMEOUT)
        finally:
            daemon.kill()

    def publish(self, files):
        self.internet.web.files |= {path: base64.b64decode(data) for path, data in files.items()}

    def serve_view_site(self):
        """Returns the certificate of the authority that has signed the site's."""
        with namespace(self.internet.fd):
            self.reports = view_site.serve(self.internet.folder)
        return self.internet.authority

    def view_reports(self):
        return [self.reports.pop(0) for _ in range(len(self.reports))]

    def take_authorizations(self):
        taken, self.internet.web.authorizations = self.internet.web.authorizations, []
        return taken

    def web_requests(self):
        return [request._asdict() for request in self.internet.web.requests]


def main():
    with tempfile.TemporaryDirectory() as folder:
        clear_store()
        control = HostControl(Path(folder))
        try:
            for line in sys.stdin:
                method, *arguments = json.loads(line)
                try:
                    reply = {"result": getattr(control, method)(*arguments)}
                except Exception:
                    reply = {"failure": traceback.format_exc()}
                print(json.dumps(reply), flush=True)
        finally:
            control.stop(signal.SIGKILL)
            clear_store()


if __name__ == "__main__":
    main()
