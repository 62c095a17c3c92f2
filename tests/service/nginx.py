"""nginx, as docs/service.md sets it up."""

import socket
import subprocess
from contextlib import contextmanager

from harness import PORT, wait_until
from manual import example, shell


def make_certificate(folder):
    """Creates a self-signed certificate and returns the file that a client must trust."""
    shell(
        "openssl req -x509 -nodes -newkey ed25519 -keyout dayfly.key -out dayfly.pem -subj /CN=a"
        " -addext subjectAltName=IP:127.0.0.1",
        folder,
    )
    return folder / "dayfly.pem"


@contextmanager
def nginx(folder, port, service_port=PORT, without="", more=""):
    """Runs nginx with the documented configuration and yields its URL. `folder` holds the
    certificate. The text `without` is removed from the configuration, and `more` is added."""
    changes = {"7878": str(service_port), "443 ssl": f"{port} ssl", "/etc/ssl": str(folder)}
    block = example("docs/service.md", "proxy_pass", changes)
    assert without in block
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (folder / f"{port}.conf").write_text(
        f"daemon off; master_process off; pid {port}.pid; events {{}}\n"
        f"http {{ access_log off; {more} {''.join(f'{kind}_temp_path .;' for kind in kinds)}\n"
        f"{block.replace(without, '')} }}"
    )

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["/usr/sbin/nginx", "-p", folder, "-c", f"{port}.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(listens)
            yield f"https://127.0.0.1:{port}"
        finally:
            process.terminate()
