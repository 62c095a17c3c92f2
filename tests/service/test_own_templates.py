"""Templates that a key builds for itself, from a Dockerfile or from an image."""

import re
from contextlib import closing

import dayfly
import pytest
from dayfly import Client

from api import Api, refusal
from archives import busybox, entry, registry_files, tar
from harness import wait_until

SMALL = {"memory_mb": 128, "disk_mb": 64}
DOCKERFILE = """
FROM web.test/busybox
ARG WORD
COPY file /
RUN wget -O /dev/null http://web.test/step && \\
    wget http://other.test/ 2>&1 | grep 'bad address' && echo $WORD >>/file
"""


@pytest.fixture(scope="module", autouse=True)
def registry(service):
    files = registry_files("busybox", [busybox()], ["PATH=/bin", "FROM=registry"])
    service.publish_files(files)


@pytest.fixture(scope="module")
def owner(service, tmp_path_factory):
    """A client with no admin right, which has built "base" for itself under a ceiling."""
    context = tmp_path_factory.mktemp("context")
    (context / "Dockerfile").write_text(DOCKERFILE)
    (context / "file").write_text("from the ")
    with Client(service.url, service.new_key("builder")) as client:
        with service.restarted("--deny", "other.test"):
            lines = list(client.build_image("base", context, build_args={"WORD": "key"}, **SMALL))
        assert any("STEP" in line for line in lines)
        yield client


def test_its_template_is_its_own(service, api, owner):
    assert owner.run("cat /file").stdout == "from the key\n"
    assert [(one.own, one.disk_mb) for one in owner.templates() if one.name == "base"] == [
        (True, 64)
    ]
    assert "/step" in [one["path"] for one in service.web_requests()]

    assert not any(one["own"] for one in api.ok("GET", "/v1/templates")["items"])
    with api.create() as shared:
        assert shared.described["disk_mb"] == 8192
    stored = f"key-{owner.me().id}.base"
    assert stored in service.run("dayfly", "template", "ls").stdout
    assert refusal(api.try_create(template=stored)) == "not_found"
    for name in (stored, "base"):
        assert refusal(api.delete(f"/v1/templates/{name}")) == "forbidden"


def test_a_key_runs_one_build_at_a_time_and_can_cancel_it(service, owner):
    endless = tar(entry("Dockerfile", b"FROM web.test/busybox\nRUN sleep 1d\n"))

    def second_build():
        with pytest.raises(dayfly.DayflyError) as raised:
            list(owner.build_image("other", endless, memory_mb=1 << 20))
        return str(raised.value)

    with closing(owner.build_image("base", endless)) as lines:
        next(line for line in lines if "STEP 1" in line)
        assert "one build at a time" in second_build()
    wait_until(lambda: "of memory awake" in second_build())
    wait_until(lambda: service.run("dayfly", "ls", "--quiet").stdout == "")
    assert owner.run("cat /file").stdout == "from the key\n"


def test_it_counts_as_storage_until_it_is_removed(service, owner):
    stored = f"key-{owner.me().id}.base"
    # The root disk has a second name, in the bake.
    own_files = rf"find $DAYFLY_HOME/*/{stored} -type f \( -links 1 -o -name root.ext4 \)"
    sizes = service.run("sh", "-c", f"{own_files} -printf '%k '").stdout
    mib = sum(map(int, sizes.split())) / 1024
    service.run("dayfly", "key", "update", "builder", "--max-storage", "10M")
    with pytest.raises(dayfly.QuotaExceededError, match="may store") as raised:
        owner.run("true")
    counted = re.search(r"has ([0-9.]+) MiB", str(raised.value))[1]
    assert float(counted) == pytest.approx(mib, abs=1)
    owner.remove_template("base")
    assert owner.run("ls /file").exit_code == 2
    assert service.run("sh", "-c", "ls $DAYFLY_HOME/build-caches").stdout == ""


def test_an_image_that_the_operator_has_run_is_not_shared(service, api):
    """A copy of "base" stands for the template that "dayfly run --image" leaves."""
    hidden, control = "image-private-0123456789abcdef", "image-private-for-all-the-keys"
    for name in (hidden, control):
        service.run("sh", "-c", f"cp -al $DAYFLY_HOME/templates/base $DAYFLY_HOME/templates/{name}")
    listed = [one["name"] for one in api.ok("GET", "/v1/templates")["items"]]
    assert control in listed and hidden not in listed
    assert refusal(api.try_create(template=hidden)) == "not_found"
    api.create(template=control).ok("DELETE")
    service.run("dayfly", "template", "rm", hidden, control)


def test_a_request_that_cannot_be_built_is_refused_at_once(service, api):
    def build(client, name="mine", **query):
        return refusal(client.post(f"/v1/templates/{name}/build", params=query, content=b""))

    assert build(api, image="a", target="b") == "invalid_request"
    assert build(api, cpu="two") == build(api, build_args="A=b") == "invalid_request"
    assert build(api, "a" * 51) == "invalid_request"
    with Api(service.new_key("poor", "--max-memory", "256M")) as poor:
        assert build(poor) == "quota_exceeded"


@pytest.mark.slow
def test_an_image_is_pulled_under_the_ceiling(service, api):
    with Client(service.url, api.key) as client:
        with (
            service.restarted("--egress", "none"),
            pytest.raises(dayfly.InvalidRequestError, match=r"web\.test"),
        ):
            list(client.build_image("pulled", image="web.test/busybox", **SMALL))
        list(client.build_image("pulled", image="web.test/busybox", **SMALL))
        assert client.run("echo $FROM", sandbox={"template": "pulled"}).stdout == "registry\n"
        client.remove_template("pulled")


@pytest.mark.slow
def test_a_dockerfiles_name_never_leads_to_the_host(service, api):
    service.run("sh", "-c", "echo 'FROM scratch' >/tmp/on-the-host")
    with Client(service.url, api.key) as client:
        with pytest.raises(dayfly.InvalidRequestError, match="the context has no"):
            list(client.build_image("odd", tar(entry("a")), dockerfile="/tmp/on-the-host"))
        client.remove_template("odd")


@pytest.mark.slow
def test_a_build_that_writes_past_the_storage_quota_is_ended(service):
    text = b"FROM web.test/busybox\nRUN dd if=/dev/urandom of=/big bs=1M count=60; sync; sleep 1d\n"
    with Client(service.url, service.new_key("tight", "--max-storage", "40M")) as client:
        with pytest.raises(dayfly.QuotaExceededError, match="of storage that are left"):
            list(client.build_image("big", tar(entry("Dockerfile", text))))
        assert "big" not in [one.name for one in client.templates()]
