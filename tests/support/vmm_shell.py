"""A VMM whose guest runs each line that is typed on its console, and answers with a status."""

import socket

from vmm_process import PATIENCE, Vmm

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
        """Asks for a vsock stream to the guest. The answer is still to be read."""
        stream = socket.socket(socket.AF_UNIX)
        stream.settimeout(PATIENCE)
        stream.connect(str(self.folder / "vsock"))
        stream.sendall(f"CONNECT {port}\n".encode())
        return stream

    def connect(self, port):
        stream = self.dial(port)
        with stream.makefile("rb", buffering=0) as answer:
            word, host_port = answer.readline().split()
        assert word == b"OK" and host_port.isdigit()
        return stream
