"""dayfly secret, which needs no sandbox."""

import json
import os
import shutil
import subprocess

import pytest

from manual import CHECKOUT

VALUE = b"tok_0123456789"
FAILED = 125
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="secrets need root")


@pytest.fixture
def dayfly(tmp_path):
    def run(*arguments, input=VALUE, status=0):
        env = os.environ | {"DAYFLY_HOME": str(tmp_path)}
        done = subprocess.run(["dayfly", *arguments], input=input, env=env, capture_output=True)
        assert done.returncode == status, done
        assert VALUE not in done.stdout + done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


def listed(dayfly):
    return json.loads(dayfly("secret", "ls", "--json"))


def test_it_is_stored_sealed_listed_and_removed(dayfly, tmp_path):
    flags = ["--host", " https://API.Example.test/ ", "--host", "*.b.test:8443", "--method", "get"]
    dayfly("secret", "set", "one", *flags, "--path", "/v1", "--header", "x-key", "--env", "KEY")
    dayfly("secret", "set", "two", "--host", "a.test", "--basic", "me", "--plain-http")
    one, two = listed(dayfly)
    assert one == {
        "name": "one",
        "hosts": ["api.example.test", "*.b.test:8443"],
        "methods": ["GET"],
        "paths": ["/v1"],
        "header": "x-key: {}",
        "basic": None,
        "env": "KEY",
        "plain_http": False,
    }
    assert (two["header"], two["basic"], two["plain_http"]) == (None, "me", True)
    assert "GET api.example.test,*.b.test:8443 /v1" in dayfly("secret", "ls")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert files and not any(VALUE in path.read_bytes() for path in files)
    assert (tmp_path / "secrets").stat().st_mode & 0o077 == 0

    dayfly("secret", "rm", "one")
    assert listed(dayfly) == [two]
    assert 'there is no secret "one"' in dayfly("secret", "rm", "one", status=FAILED)


@pytest.mark.parametrize("form", [b"%s\n", b"%s\r\n", b"\xef\xbb\xbf%s", b"\n \t%s\xc2\xa0\n\n"])
def test_a_value_is_the_same_however_its_file_was_saved(dayfly, tmp_path, form):
    def sealed_size(value):
        dayfly("secret", "set", "one", "--host", "a.test", input=value)
        return (tmp_path / "secrets/host/one").stat().st_size

    assert sealed_size(form % VALUE) == sealed_size(VALUE) < sealed_size(VALUE + b"x")


@pytest.mark.parametrize(
    ("flags", "value", "cause"),
    [
        ([], b"", "8 to 8192 bytes, and this has 0"),
        ([], b"x" * 8193, "8 to 8192 bytes"),
        ([], b"x" * (1 << 20), "larger than the limit"),
        ([], VALUE + b"\nA: b", "one line"),
        ([], VALUE + b"\x1b", "control characters"),
        ([], VALUE.decode().encode("utf-16"), "not as UTF-16"),
        (["--host", "a.test:80"], VALUE, "plain HTTP"),
        (["--host", "192.0.2.1"], VALUE, "is an address"),
        (["--host", "a.test/path"], VALUE, "cannot name a path"),
        (["--host", "a.test"] * 8, VALUE, "at most 8 hosts"),
        (["--header", f"A: {VALUE.decode()}"], VALUE, "one {} for the value"),
        (["--header", "A: {}\r\nB: c"], VALUE, "one line"),
        (["--header", "host: {}"], VALUE, "cannot set the header host"),
        (["--header", "A: {}", "--basic", "me"], VALUE, "only one"),
        (["--basic", f"me:{VALUE.decode()}"], VALUE, "no ':'"),
        (["--env", f"A={VALUE.decode()}"], VALUE, "only the name"),
        (["--method", "GET,PUT"], VALUE, "one word"),
        (["--method", "trace"], VALUE, "echoes"),
        (["--path", "/a/*"], VALUE, "no wildcard"),
        (["--path", "/a/.."], VALUE, "no wildcard"),
    ],
    ids=lambda one: one if isinstance(one, str) else "",
)
def test_bad_input_is_named_and_the_old_secret_stays(dayfly, flags, value, cause):
    dayfly("secret", "set", "one", "--host", "old.test")
    command = ["secret", "set", "one", "--host", "a.test", *flags]
    assert cause in dayfly(*command, input=value, status=FAILED)
    assert [one["hosts"] for one in listed(dayfly)] == [["old.test"]]


def test_a_bad_file_of_an_own_secret_is_not_quoted(dayfly):
    text = b'{"name": "a" "%s"}' % VALUE
    assert "bad JSON at line 1" in dayfly("create", "--own-secret", "-", input=text, status=FAILED)


def test_a_file_opens_only_under_its_own_name(dayfly, tmp_path):
    dayfly("secret", "set", "one", "--host", "a.test")
    shutil.copy(tmp_path / "secrets/host/one", tmp_path / "secrets/host/two")
    assert [one["hosts"] for one in listed(dayfly)] == [["a.test"], []]
    assert "damaged" in dayfly("secret", "ls")


def test_the_sample_opens(dayfly, tmp_path):
    shutil.copytree(CHECKOUT / "tests/samples/secrets-1/secrets", tmp_path / "secrets")
    assert [(one["name"], one["hosts"]) for one in listed(dayfly)] == [("sample", ["web.test"])]
