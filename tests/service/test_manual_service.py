"""The examples of docs/service.md, the first two of docs/sdk.md, and the README's Python."""

import json
import os
import ssl

import httpx
import pytest

from harness import CHECKOUT, TIMEOUT, wait_until
from manual import example, shell
from nginx import make_certificate, nginx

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
    options = {"verify": ssl.create_default_context(cafile=make_certificate(tmp_path))}
    options |= {"headers": {"Authorization": f"Bearer {service.key}"}, "timeout": TIMEOUT}
    with nginx(tmp_path, 8443) as proxy, api.create() as box:
        url = proxy + box.path
        # More than nginx takes by default.
        httpx.put(f"{url}/fs?path=big", content=bytes(2 << 20), **options).raise_for_status()
        answer = httpx.post(f"{url}/exec", json={"cmd": "wc -c <big"}, **options)
        assert answer.json()["stdout"] == f"{2 << 20}\n"


def test_python(env, tmp_path):
    (tmp_path / "a.py").write_text(example("docs/sdk.md", 'box.exec("python3 run.py", timeout_s'))
    env["PYTHONPATH"] = str(CHECKOUT / "sdk/python")
    assert shell("/usr/bin/python3 a.py", tmp_path, env=env).split() == ["42", "0"]


def test_the_readme(env, tmp_path):
    (tmp_path / "a.py").write_text(example("README.md", "from dayfly import"))
    env["PYTHONPATH"] = str(CHECKOUT / "sdk/python")
    assert shell("/usr/bin/python3 a.py", tmp_path, env=env).split() == ["hello"]


def test_typescript(env, tmp_path):
    (tmp_path / "a.mts").write_text(example("docs/sdk.md", "await using"))
    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules/dayfly").symlink_to(SDK)
    flags = '--strict --module nodenext --target es2022 --lib esnext --typeRoots "$0/@types"'
    script = f'"$0/.bin/tsc" {flags} --types node a.mts >&2; node a.mjs'
    assert shell(script, tmp_path, SDK / "node_modules", env=env).split() == ["42", "0"]
