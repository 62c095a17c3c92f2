"""A sandbox on the test internet, with probe.py running in it."""

import json
from functools import cached_property
from pathlib import Path

from cli import TIMEOUT, Sandbox, dayfly, start

ADDRESS, ROUTER = "198.18.0.2", "198.18.0.1"
AUTHORITY = "/tmp/ca.pem"
NOERROR, NXDOMAIN = 0, 3
# What probes return. A reset, an ICMP error and an early end all count as refusals.
REFUSED, UNKNOWN_NAME = "refused", "unknown name"


class Probe:
    """Calling a method calls the function of that name in the guest."""

    def __init__(self, sandbox):
        source = Path(__file__).with_name("probe.py").read_text()
        flags = ["-i", "-e", f"CURL_CA_BUNDLE={AUTHORITY}"]
        self.process = start("exec", *flags, sandbox, "--", "python3", "-S", "-c", source)

    def __getattr__(self, function):
        def call(*arguments):
            self.process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
            self.process.stdin.flush()
            line = self.process.stdout.readline()
            assert line, self.process.stderr.read().decode()
            return json.loads(line)

        return call


class Guest(Sandbox):
    def __exit__(self, *exception):
        super().__exit__(*exception)
        if "probe" in vars(self):
            self.probe.process.communicate(timeout=TIMEOUT)

    @cached_property
    def probe(self):
        return Probe(self.id)

    def curl(self, *arguments, status=0):
        """Runs curl in the guest and returns its stdout, split at whitespace."""
        command = ["curl", "-sS", "--max-time", "60", "--cacert", AUTHORITY, *arguments]
        return self.exec(*command, status=status).stdout.decode().split()

    def set(self, *flags):
        dayfly("egress", "set", self.id, *flags)

    def show(self):
        return json.loads(dayfly("egress", "show", "--json", self.id).stdout)

    def log(self):
        lines = dayfly("egress", "log", "--json", self.id).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def logged(self, **fields):
        return [entry for entry in self.log() if fields.items() <= entry.items()]

    def forward(self, *ports):
        """Forwards a guest port with `dayfly port`, and returns the host's address and port."""
        address, _, port = dayfly("port", self.id, *ports).stdout.decode().partition(":")
        return address, int(port)


def allowing(*rules):
    return [word for rule in rules for word in ("--allow", rule)]
