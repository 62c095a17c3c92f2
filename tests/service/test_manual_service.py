"""The examples of docs/service.md, and the first two of docs/sdk.md."""

import json
import os
import socket
import ssl
import subprocess

import httpx
import pytest

from harness import CHECKOUT, PATIENCE, wait_until
from manual import example, shell

SDK = CHECKOUT / "sdk/typescript"


@pytest.fixture
def env(service, api):
    before = service.run("dayfly", "ls", "-q").stdout.split()
    yield os.environ | {"DAYFLY_API_URL": service.url, "DAYFLY_API_KEY": service.key}
    for id in set(service.run("dayfly", "ls", "-q").stdout.split()) - set(before):
        service.run("dayfly", "kill", id)


def test_curl(service, env, tmp_path):
    serve, calls = example("docs/service.md", "dayfly serve").split("\n", 1)
    service.stop()
    service.start(program=serve.partition("#")[0].split())
    wait_until(service.is_prepared)
    assert json.loads(shell(calls, tmp_path, env=env))["stdout"].startswith("HTTP/1.1 200")


def test_keys(service):
    script = example("docs/service.md", "key revoke", {" ci": " manual"})
    key, *listed = service.run("sh", "-ec", script).stdout.splitlines()
    assert any(line.startswith("manual") for line in listed)
    answer = httpx.get(f"{service.url}/v1/sandboxes", headers={"Authorization": f"Bearer {key}"})
    assert answer.status_code == 401


def test_nginx(service, api, tmp_path):
    block = example("docs/service.md", "proxy_pass", {"/etc/ssl": str(tmp_path), "443": "8443"})
    folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid pid; events {}\n"
        f"http {{ access_log off; {''.join(f'{name}_temp_path .;' for name in folders)} {block} }}"
    )
    shell(
        "openssl req -x509 -nodes -newkey ed25519 -keyout dayfly.key -out dayfly.pem -subj /CN=a"
        " -addext subjectAltName=IP:127.0.0.1",
        tmp_path,
    )

    def listens():
        assert nginx.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", 8443)) == 0

    options = {"verify": ssl.create_default_context(cafile=tmp_path / "dayfly.pem")}
    options |= {"headers": {"Authorization": f"Bearer {service.key}"}, "timeout": PATIENCE}
    command = ["/usr/sbin/nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as nginx, api.create() as box:
        try:
            wait_until(listens)
            url = f"https://127.0.0.1:8443/v1/sandboxes/{box.id}"
            # More than nginx takes by default.
            httpx.put(f"{url}/fs?path=big", content=bytes(2 << 20), **options).raise_for_status()
            answer = httpx.post(f"{url}/exec", json={"cmd": "wc -c <big"}, **options)
            assert answer.json()["stdout"] == f"{2 << 20}\n"
        finally:
            nginx.terminate()


def test_python(env, tmp_path):
    (tmp_path / "a.py").write_text(example("docs/sdk.md", 'box.exec("python3 run.py", timeout_s'))
    env["PYTHONPATH"] = str(CHECKOUT / "sdk/python")
    assert shell("/usr/bin/python3 a.py", tmp_path, env=env).split() == ["42", "0"]


def test_typescript(env, tmp_path):
    (tmp_path / "a.mts").write_text(example("docs/sdk.md", "await using"))
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/dayfly").symlink_to(SDK)
    flags = '--strict --module nodenext --target es2022 --lib esnext --typeRoots "$0/@types"'
    script = f'"$0/.bin/tsc" {flags} --types node a.mts >&2; node a.mjs'
    assert shell(script, tmp_path, SDK / "node_modules", env=env).split() == ["42", "0"]
