"""Templates from Dockerfiles, which Buildah builds in a sandbox."""

import base64
import json
import os
import re
import subprocess

import pytest

from cli import HOME, Sandbox, dayfly, refusal, start, wait_until
from internet import OTHER, WEB
from templates import STORE, leftovers

pytestmark = pytest.mark.long

DOCKERFILE = """\
FROM web.test/busybox AS first
ARG WORD=unset
RUN wget -O /got http://web.test/step && wget http://other.test/ 2>&1 | grep 'bad address'
RUN <<END
echo "$WORD" >/word
END

FROM web.test/busybox AS app
COPY --from=first /got /word /srv/
COPY . /srv/context
ENV COLOUR=teal
WORKDIR /srv
USER 4321
CMD ["sleep", "1d"]
{last_line}

FROM app
RUN false
"""
FLAGS = ["--target", "app", "--build-arg", "WORD=a 'b', $c", "--allow", "web.test"]
FLAGS += ["--memory", "128M", "--disk", "64M"]
CACHE = HOME / "build-caches/built"


def build(context, last_line, *flags, **options):
    text = DOCKERFILE.format(last_line=last_line)
    (context / "Dockerfile").write_text(text, "utf-8-sig")
    command = ["template", "build", "built", "--dockerfile", context / "Dockerfile", *FLAGS]
    return dayfly(*command, "--no-bake", *flags, **options).stderr.decode()


@pytest.fixture(scope="module")
def context(baked, registry, running_internet, tmp_path_factory):
    """A context that has been built once. The test internet has the records of that build."""
    folder = tmp_path_factory.mktemp("context")
    (folder / ".dockerignore").write_text("secret\nDockerfile\n")
    (folder / "secret").touch()
    (folder / "source").touch()
    dayfly("template", "rm", "built", status=None)
    running_internet.forget()
    assert "Cmd are not started: sleep 1d" in build(folder, "ENV LAST=one")
    yield folder
    dayfly("template", "rm", "built")
    assert not CACHE.exists()


def steps_run(internet):
    return [one.path for one in internet.web.requests].count("/step")


def test_its_steps_run_under_the_policy(context, running_internet):
    assert steps_run(running_internet) == 1
    assert ("tcp", OTHER, 80) not in running_internet.arrivals()
    assert dayfly("ls", "--quiet").stdout == b""


@pytest.mark.slow
def test_a_failed_step_is_shown_and_changes_nothing(context, internet):
    before = (STORE / "built/template.json").read_bytes()
    printed = build(context, "RUN echo out$((6*7)); exit 3", status=125)
    assert "out42" in printed
    assert re.search(r'cannot build template "built".*RUN echo out.*exit status 3', printed)
    assert (STORE / "built/template.json").read_bytes() == before and not leftovers()
    assert steps_run(internet) == 0


@pytest.mark.slow
def test_a_rebuild_runs_no_unchanged_step_and_gives_the_whole_image(context, internet):
    assert "Using cache" in build(context, "ENV LAST=two")
    assert internet.web.requests == []
    with Sandbox("--template", "built") as box:
        assert box.shell("cat got word; ls -A context").splitlines() == [
            *(WEB, "a 'b', $c", ".dockerignore", "source")
        ]
        assert box.shell("echo $COLOUR $LAST $(id -u) $(id -g) $PWD") == "teal two 4321 0 /srv"
    assert "built from a Dockerfile" in refusal("template", "update", "built")


@pytest.mark.slow
def test_a_refresh_pulls_again_with_a_login_that_stays_out_of_the_cache(
    context, internet, tmp_path, monkeypatch
):
    login = base64.b64encode(b"puller:its password").decode()
    (tmp_path / "logins").write_text(json.dumps({"auths": {"web.test": {"auth": login}}}))
    monkeypatch.setattr(internet.web, "login", f"Basic {login}")
    assert re.search("unauthorized|authentication", build(context, "", "--refresh", status=125))
    build(context, "", "--refresh", "--registry-auth", tmp_path / "logins")
    assert steps_run(internet) == 1

    def is_in_cache(text):
        """The disk is sparse, so tar is much faster at reading it than grep."""
        search = 'tar -cS -C "$0" . | grep -qaF "$1"'
        return subprocess.run(["sh", "-c", search, CACHE, text]).returncode == 0

    assert is_in_cache("COLOUR=teal") and not is_in_cache(login)


@pytest.mark.slow
def test_a_builder_gets_only_the_certificates_and_ends_with_its_build(context, internet, tmp_path):
    certificate = (internet.folder / "ca.pem").read_text()
    (tmp_path / "trust").write_text(f"a private key\n{certificate}and another\n")
    as_typed = "from web.test/busybox \r\n\r\n  run wget \\\r\n web.test/step; sleep 1d\r\n"
    (tmp_path / "Dockerfile").write_text(as_typed)
    command = ["template", "build", "built", "--dockerfile", tmp_path / "Dockerfile"]
    with start(*command, env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "trust")}) as building:
        wait_until(lambda: steps_run(internet))
        builder = Sandbox.adopt(dayfly("ls", "--quiet").stdout)
        assert builder.shell("cat /run/dayfly-authorities.pem") == certificate.strip()
        building.kill()
    wait_until(lambda: dayfly("ls", "--quiet").stdout == b"")
