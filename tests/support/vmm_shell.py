"""Drives a guest that runs each line typed on its console, and prints the exit status."""

import socket

from vmm_process import TIMEOUT, Vmm

PROMPT = b"<ready>"


class Shell(Vmm):
    def attempt(self, command):
        """Runs one line of shell, and returns its status and its output."""
        self.type(f"{command}\n".encode())
        output, _, status = self.read_until(PROMPT).decode().rpartition("<status>")
        return int(status), output.strip()

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}: {output}"
        return output

    def dial(self, port):
        """Requests a vsock stream to the guest's `port`. The caller must read the VMM's reply."""
        stream = socket.socket(socket.AF_UNIX)
        stream.settimeout(TIMEOUT)
        stream.connect(str(self.folder / "vsock"))
        stream.sendall(f"CONNECT {port}\n".encode())
        return stream

    def connect(self, port):
        stream = self.dial(port)
        with stream.makefile("rb", buffering=0) as answer:
            word, host_port = answer.readline().split()
        assert word == b"OK" and host_port.isdigit()
        return stream
