"""`dayfly e2b-env` prints variables for a shell to run."""

import json
import subprocess

import pytest

KEY, URL = "e2b_" + "5a" * 28, "http://127.0.0.1:7000"
SAVED = json.dumps({"version": 1, "url": URL, "key": KEY}, indent=2)


@pytest.fixture
def e2b_env(tmp_path, monkeypatch):
    def run(*flags, saved=SAVED, **variables):
        (tmp_path / "dayfly/client.json").write_text(saved, newline="")
        for name in ("DAYFLY_API_URL", "DAYFLY_API_KEY"):
            monkeypatch.setenv(name, variables.get(name, ""))
        return subprocess.run(["dayfly", "e2b-env", *flags], capture_output=True, text=True)

    (tmp_path / "dayfly").mkdir()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    return run


def exports(url, key):
    variables = {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": key}
    return "".join(f"export {name}='{value}'\n" for name, value in variables.items())


@pytest.mark.parametrize("saved", [SAVED, SAVED.replace("\n", "\r\n\r\n"), "\ufeff" + SAVED])
def test_the_saved_service_is_the_default(e2b_env, saved):
    done = e2b_env(saved=saved)
    assert (done.stdout, done.stderr) == (exports(URL, KEY), "")


def test_the_saved_key_goes_to_no_other_service(e2b_env):
    assert e2b_env("--url", f" {URL}/").stdout == exports(URL, KEY)
    done = e2b_env("--url", "http://other.test")
    assert done.returncode and not done.stdout and "no saved key" in done.stderr


def test_an_old_key_comes_with_a_warning(e2b_env):
    done = e2b_env(DAYFLY_API_KEY="dfly_old\n")
    assert done.stdout == exports(URL, "dfly_old") and "dayfly key create" in done.stderr


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"DAYFLY_API_URL": "http://a'; id; '", "DAYFLY_API_KEY": KEY}, "is no URL"),
        ({"DAYFLY_API_URL": "127.0.0.1:7878", "DAYFLY_API_KEY": KEY}, "is no URL"),
        ({"DAYFLY_API_KEY": "e2b_'; id; '"}, "a character that no key has"),
        ({"saved": "{"}, "client.json"),
    ],
)
def test_nothing_is_printed_for_a_bad_value(e2b_env, given, cause):
    done = e2b_env(**given)
    assert done.returncode and not done.stdout and cause in done.stderr
