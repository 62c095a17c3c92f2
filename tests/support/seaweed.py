"""Runs SeaweedFS's S3 server from the `weed` on PATH, and sends it signed requests."""

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import re
import secrets
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

# This timeout, in seconds, is so long that only a hang reaches it, even in the rig.
TIMEOUT = 600
REGION = "us-east-1"
SERVERS = ("master", "volume", "filer", "s3")
PORTS = [f"{server}.port{kind}" for server in SERVERS for kind in ("", ".grpc")]
LEAN = [
    "-master.telemetry=false",
    "-master.peers=none",
    "-master.volumeSizeLimitMB=4096",
    "-volume.max=16",
    "-volume.minFreeSpace=64MiB",
    "-volume.preStopSeconds=0",
    "-filer.localSocket=filer.sock",
    "-s3.localSocket=s3.sock",
    "-s3.port.iceberg=0",
    "-s3.iam=false",
]


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("", 0))) for _ in range(count)]
        ports = [listener.getsockname()[1] for listener in listeners]
    return ports


class Seaweed:
    """An S3 server on `address` that stores its objects in `folder`. A restart keeps the port."""

    bucket = "dayfly"

    def __init__(self, folder: Path, address: str = "127.0.0.1") -> None:
        self.folder = Path(folder)
        self.address = address
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.port = self.ports["s3.port"]
        self.key, self.secret = "tester", secrets.token_hex(20)
        self.process: subprocess.Popen[bytes] | None = None
        self.environment = {
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": f"http://{address}:{self.port}",
        }

    def __enter__(self) -> "Seaweed":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts the server if needed, and waits until the bucket accepts writes.

        A new SeaweedFS master refuses writes for its first 15 seconds.
        """
        process = self.process or self.launch()
        try:
            self._wait_for_writes(process)
        except BaseException:
            self.stop()
            raise

    def launch(self) -> subprocess.Popen[bytes]:
        """Starts the server without waiting, so the caller can do other work before `start`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        credentials = [{"accessKey": self.key, "secretKey": self.secret}]
        identity = {"name": self.key, "credentials": credentials, "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = ["weed", "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", *LEAN]
        command += ["-s3", "-s3.config=s3.json", f"-s3.ip.bind={self.address}"]
        command += [f"-{flag}={port}" for flag, port in self.ports.items()]
        env = {"PATH": os.environ["PATH"], "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self.process

    def _wait_for_writes(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, http.client.HTTPException):
                self.request("PUT", "")
                # Write twice, because the write that creates the first volume succeeds even before
                # the master is ready.
                if all(self.request("PUT", "ready", bytes(4096))[0] == 200 for _ in range(2)):
                    self.delete("ready")
                    return
            time.sleep(0.05)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'log').read_text()[-4000:]}")

    def stop(self) -> None:
        """Kills the server, as a crash would. Writes that it has acknowledged are kept."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
            # SeaweedFS always puts these sockets in /tmp, and has no flag to move them.
            for server in SERVERS:
                port = self.ports[f"{server}.port.grpc"]
                Path(f"/tmp/seaweedfs-{server}-grpc-{port}.sock").unlink(missing_ok=True)

    def request(
        self, method: str, key: str, body: bytes = b"", query: str = ""
    ) -> tuple[int, bytes]:
        """Returns the status and body of the response. `query` must be sorted and escaped."""
        path = quote(f"/{self.bucket}/{key}".rstrip("/"))
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        headers = {"host": f"{self.address}:{self.port}"}
        headers |= {"x-amz-content-sha256": digest, "x-amz-date": now}
        names = ";".join(headers)
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, path, query, *lines, "", names, digest])
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        text = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        signature = f"AWS4{self.secret}".encode()
        for part in (*scope.split("/"), text):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key}/{scope}, "
            f"SignedHeaders={names}, Signature={signature.hex()}"
        )
        connection = http.client.HTTPConnection(self.address, self.port, timeout=TIMEOUT)
        with contextlib.closing(connection):
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _expect(self, method: str, key: str, body: bytes = b"", query: str = "") -> bytes:
        status, answer = self.request(method, key, body, query)
        if status >= 300:
            raise RuntimeError(f"{method} {key}: {status} {answer!r}")
        return answer

    def get(self, key: str) -> bytes:
        return self._expect("GET", key)

    def put(self, key: str, body: bytes) -> None:
        self._expect("PUT", key, body)

    def delete(self, key: str) -> None:
        self._expect("DELETE", key)

    def sizes(self, prefix: str = "") -> dict[str, int]:
        """Returns the size of each object whose key starts with `prefix`."""
        found: dict[str, int] = {}
        while True:
            after = quote(next(reversed(found), ""), safe="")
            query = f"marker={after}&prefix={quote(prefix, safe='')}"
            page = self._expect("GET", "", query=query).decode()
            objects = re.findall(r"<Key>(.*?)</Key>.*?<Size>(\d+)</Size>", page)
            found |= {key: int(size) for key, size in objects}
            if "<IsTruncated>true" not in page:
                return found
