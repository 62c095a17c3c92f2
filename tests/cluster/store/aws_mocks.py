"""Stand-ins for the services that hand out AWS credentials, and for S3's checks of them."""

import contextlib
import hashlib
import hmac
import itertools
import json
import re
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from fault_proxy import Proxy

ROLES = "/latest/meta-data/iam/security-credentials/"


def in_seconds(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        issuer = self.server.issuer
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        issuer.asked.append((self.path, self.headers, form))
        issuer.on_request()
        status, text = issuer.answer(self.path, self.headers, form)
        self.send_response(status)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(text.encode())

    do_GET = do_PUT = do_POST = serve


class Issuer:
    """STS, a container's agent and an instance's metadata service in one. The credentials are
    always the same key's, with the tokens issued-1, issued-2 and so on."""

    def __init__(self, key, secret, place=("127.0.0.1", 0), tls=None):
        self.key, self.secret = key, secret
        self.lifetime = 3600
        # What a container or a web identity must show.
        self.password = "first"
        self.on_request = lambda: None
        self.asked = []
        self.numbers = itertools.count(1)
        self.server = ThreadingHTTPServer(place, Handler)
        self.server.issuer = self
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{place[0]}:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def issue(self, token_name):
        return {
            "AccessKeyId": self.key,
            "SecretAccessKey": self.secret,
            token_name: f"issued-{next(self.numbers)}",
            "Expiration": in_seconds(self.lifetime),
        }

    def answer(self, path, headers, form):
        if form:
            return self.as_sts(headers, form)
        if path.startswith("/latest/"):
            return self.as_instance(path, headers)
        if headers["Authorization"] != self.password:
            return 401, "no such container"
        return 200, json.dumps(self.issue("Token"))

    def as_instance(self, path, headers):
        if path == "/latest/api/token":
            return 200, "session"
        if headers["x-aws-ec2-metadata-token"] != "session":
            return 401, ""
        return 200, "node" if path == ROLES else json.dumps(self.issue("Token"))

    def as_sts(self, headers, form):
        action = form["Action"]
        is_signed = "Credential=source/" in (headers["Authorization"] or "")
        if not is_signed and form.get("WebIdentityToken") != self.password:
            error = "<Code>AccessDenied</Code><Message>not that role</Message>"
            return 403, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>"
        text = "".join(f"<{tag}>{one}</{tag}>" for tag, one in self.issue("SessionToken").items())
        for tag in ("Credentials", f"{action}Result", f"{action}Response"):
            text = f"<{tag}>{text}</{tag}>"
        return 200, text


def certify(folder, names):
    """Creates a certificate for those names. Returns its path and a TLS server context for it."""
    certificate, key = folder / "certificate", folder / "certificate-key"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=store -addext".split()
    command += [f"subjectAltName={names}", "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate, tls


def signature_of(request, secret, scope, names):
    path, _, query = request.path.partition("?")
    lines = [f"{name}:{request.headers[name]}" for name in names.split(";")]
    digest = request.headers["x-amz-content-sha256"]
    canonical = "\n".join([request.method, path, query, *lines, "", names, digest])
    parts = [request.headers["x-amz-date"], scope, hashlib.sha256(canonical.encode()).hexdigest()]
    signature = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), "\n".join(["AWS4-HMAC-SHA256", *parts])):
        signature = hmac.digest(signature, part.encode(), "sha256")
    return signature.hex()


def complaint(status, code, more="", headers=None):
    body = f"<Error><Code>{code}</Code>{more}</Error>".encode()
    return status, {"Content-Length": len(body)} | (headers or {}), body


class Amazon(Proxy):
    """Checks the signature, the token and the region, which SeaweedFS would not do as S3 does."""

    region = "us-east-1"
    expired = frozenset()

    def wrong_region(self):
        return complaint(301, "PermanentRedirect", headers={"x-amz-bucket-region": self.region})

    def forward(self, request, body):
        pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        if not (found := re.fullmatch(pattern, request.headers.get("authorization", ""))):
            return complaint(403, "AccessDenied")
        key, scope, names, signature = found.groups()
        host = request.headers["host"]
        is_hosted = host.endswith(".amazonaws.com")
        if scope.split("/")[1] != self.region or (is_hosted and f".{self.region}." not in host):
            return self.wrong_region()
        expected = signature_of(request, self.seaweed.secret, scope, names)
        if (key, signature) != (self.seaweed.key, expected):
            return complaint(403, "SignatureDoesNotMatch")
        if request.headers.get("x-amz-security-token") in self.expired:
            return complaint(400, "ExpiredToken")
        path, _, query = request.path.partition("?")
        name = path.split("/", 1 if is_hosted else 2)[-1]
        status, answer = self.seaweed.request(request.method, name, body, query)
        self.served.append(request)
        return status, {"Content-Length": len(answer)}, answer

    def tokens(self):
        """Returns the session tokens of the accepted requests, in order of first use."""
        return list(dict.fromkeys(one.headers.get("x-amz-security-token") for one in self.served))
