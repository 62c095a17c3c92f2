"""Times what a secret adds to a create, to a first HTTPS request, and to a download.

It creates network links, so it runs only in the rig or in a network namespace with no route out.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from hosts import SERVER, server
from report import Measurement
from setting import Setting
from timing import Dayfly, rest

RUNS_MAX, DOWNLOAD_MIB = 10, 32
HOST = "api.bench.test"
SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")

# It answers every DNS query with its own address, and serves as many MiB as a path says.
SERVE = f"""
import random, socket, ssl, threading

def resolve(udp):
    while True:
        query, peer = udp.recvfrom(512)
        head = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000")
        record = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton("{SERVER}")
        udp.sendto(head + query[12 : query.index(0, 12) + 5] + record, peer)

udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 53))
threading.Thread(target=resolve, args=[udp], daemon=True).start()
tls, data = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), random.randbytes(1 << 20)
tls.load_cert_chain("FOLDER/site.pem", "FOLDER/site.key")
with socket.create_server(("", 443)) as listener:
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(flush=True)
    while True:
        with tls.wrap_socket(listener.accept()[0], server_side=True) as client:
            request = client.recv(4096)
            mib = int(request.split()[1][1:])
            status = 200 if b"Authorization" in request else 203
            head = b"HTTP/1.1 %d OK\\r\\nContent-Length: %d\\r\\n\\r\\n"
            client.sendall(head % (status, mib << 20))
            for _ in range(mib):
                client.sendall(data)
"""


def prepare(folder: Path) -> dict[str, str]:
    """Writes the site's certificate and the secret, and returns the variables for Dayfly."""
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()
    command += ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    command += ["-keyout", "site.key", "-out", "site.pem"]
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    (folder / "roots").write_text(SYSTEM_BUNDLE.read_text() + (folder / "site.pem").read_text())
    (folder / "resolv.conf").write_text(f"nameserver {SERVER}\n")
    secret = {"name": "bench", "value": os.urandom(20).hex(), "hosts": [HOST]}
    (folder / "secret").write_text(json.dumps(secret))
    return {"SSL_CERT_FILE": f"{folder}/roots", "DAYFLY_RESOLV_CONF": f"{folder}/resolv.conf"}


def time_request(dayfly: Dayfly, sandbox: str, mib: int, has_secret: bool) -> float:
    """curl skips its own check, so that both kinds of sandbox run the same command."""
    command = ["curl", "-ksSo/dev/null", "-w", "%{http_code}\\n", f"https://{HOST}/{mib}"]
    run = dayfly("exec", sandbox, "--", *command)
    assert run.stdout == ["200" if has_secret else "203"], run.stdout
    return run.ms


def time_once(dayfly: Dayfly, *flags: str) -> list[float]:
    rest()
    with dayfly.sandbox(*flags) as created:
        (sandbox,) = created.stdout
        with dayfly.guest("fork", sandbox) as child:
            in_fork = time_request(dayfly, child.id, 0, bool(flags))
        first, second, download = (
            time_request(dayfly, sandbox, mib, bool(flags)) for mib in (0, 0, DOWNLOAD_MIB)
        )
        return [created.ms, first, second, in_fork, download]


def measure(setting: Setting) -> list[Measurement]:
    names = ["create", "first request", "second request", "first request of a fork"]
    names.append(f"{DOWNLOAD_MIB} MiB")
    runs = range(min(setting.runs, RUNS_MAX))
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, prepare(Path(folder))),
        server(SERVE.replace("FOLDER", folder)),
    ):
        kinds = {"without a secret": (), "with a secret": ("--own-secret", f"{folder}/secret")}
        times = {kind: [time_once(setting.dayfly, *kinds[kind]) for _ in runs] for kind in kinds}
    return [
        Measurement(f"{name}, {kind}", setting.clock, [run[column] for run in times[kind]])
        for column, name in enumerate(names)
        for kind in kinds
    ]
