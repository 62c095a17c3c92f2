"""The AWS variables, and who gets to see them."""

from pathlib import Path

import pytest
from aws_mocks import certify
from homes import assert_powerless, contents, helper_of

from fault_proxy import Gate, Proxy, after
from vmm_process import wait_until


def test_the_helper_is_not_root_and_no_command_line_has_the_secret(here, bucket, proxy):
    here.snapshot()
    gate = Gate()
    proxy.rule = after(0, gate)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_until(lambda: len(gate.held) >= 2)
    helper = helper_of(push)
    assert_powerless(helper)
    assert Path(f"/proc/{helper}/cmdline").read_text().endswith("/dayfly-transfer\0")
    # Only root may read its environment, and not even another process of its user.
    assert Path(f"/proc/{helper}/environ").stat().st_uid == 0
    gate.opened.set()
    seen = [here.finish(push).decode(), here.stderr, repr(proxy.asked)]
    seen += [bucket.get(key).decode("latin-1") for key in bucket.sizes()]
    assert not any(bucket.seaweed.secret in one for one in seen)


def test_the_helper_that_reads_a_stream_is_not_root(here, there):
    here.snapshot()
    stream = here.run("snapshot", "export", "login")
    process = there.start("snapshot", "import")
    process.stdin.write(stream[:-1])
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_blocks for path in there.incoming()))
    assert_powerless(helper_of(process))
    there.finish(process, stream=stream[-1:])


def test_a_link_in_a_folder_does_not_lead_out_of_it(here, there, folder, tmp_path):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    chunks, outside = folder.folder / ".chunks", tmp_path / "outside"
    chunks.rename(outside)
    chunks.symlink_to(outside)
    assert "is missing" in there.refusal("snapshot", "pull", folder.url + "login")
    before = contents(outside)
    here.snapshot("other")
    here.refusal("snapshot", "push", "other", folder.url)
    assert contents(outside) == before

    chunks.unlink()
    chunks.symlink_to(outside.rename(folder.folder / "inside").name)
    there.run("snapshot", "pull", folder.url + "login")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, "403 SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "stranger"}, "403 InvalidAccessKeyId"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "403 AccessDenied"),
    ],
)
def test_wrong_credentials_are_refused_and_are_not_repeated(here, there, bucket, variables, words):
    here.snapshot()
    here.run("snapshot", "push", "login", bucket.url)
    here.env |= variables
    there.env |= variables
    for error in (
        here.refusal("snapshot", "push", "login", bucket.url + "other"),
        there.refusal("snapshot", "pull", bucket.url + "login"),
    ):
        assert f"the store answered {words}" in error
        assert "hint: check AWS_ACCESS_KEY_ID" in error
        assert "hunter2" not in error
        assert bucket.seaweed.secret not in error
    assert "other.dayfly" not in bucket.sizes()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SECRET_ACCESS_KEY", "hunter2"),
        ("AWS_SESSION_TOKEN", "hunter2\r\nX-Other: header"),
        ("AWS_REGION", "a/b"),
        ("AWS_ENDPOINT_URL", "127.0.0.1:1"),
        ("AWS_ENDPOINT_URL", "http://key:hunter2@127.0.0.1:1"),
        ("AWS_MAX_ATTEMPTS", "0"),
        ("AWS_MAX_ATTEMPTS", "many"),
        ("AWS_CA_BUNDLE", "/no/such/file"),
    ],
)
def test_a_bad_variable_is_named(here, name, value):
    here.env[name] = value
    error = here.refusal("snapshot", "pull", "s3://bucket/login")
    assert name in error
    assert "hunter2" not in error


def test_a_bucket_that_is_not_there_is_named(there, bucket):
    assert "404 NoSuchBucket" in there.refusal("snapshot", "pull", "s3://absent/login")


def test_the_region_and_the_token_are_signed(there, bucket, proxy):
    def authorization():
        there.refusal("snapshot", "pull", bucket.url + "login")
        return proxy.asked[-1].headers["authorization"]

    there.env |= {"AWS_REGION": "eu-west-3", "AWS_DEFAULT_REGION": "sa-east-1"}
    assert "/eu-west-3/s3/aws4_request" in authorization()
    del there.env["AWS_REGION"]
    assert "/sa-east-1/s3/aws4_request" in authorization()
    there.env["AWS_SESSION_TOKEN"] = token = "Token+/=" * 200
    assert "x-amz-security-token" in authorization()
    assert proxy.asked[-1].headers["x-amz-security-token"] == token


def test_the_endpoint_for_s3_comes_first(here, bucket, proxy):
    here.snapshot()
    here.env["AWS_ENDPOINT_URL_S3"] = bucket.seaweed.environment["AWS_ENDPOINT_URL"] + "/"
    here.run("snapshot", "push", "login", bucket.url)
    assert proxy.asked == []


@pytest.mark.parametrize(
    ("certified", "has_bundle", "is_trusted"),
    [("IP:127.0.0.1", True, True), ("IP:127.0.0.1", False, False), ("DNS:a.test", True, False)],
)
def test_https_trusts_the_bundle_for_the_right_name(
    request, here, there, bucket, tmp_path, certified, has_bundle, is_trusted
):
    certificate, tls = certify(tmp_path, certified)
    proxy = Proxy(bucket.seaweed, tls)
    request.addfinalizer(proxy.go_away)
    for home in (here, there):
        home.env["AWS_ENDPOINT_URL"] = proxy.url
        home.env["AWS_CA_BUNDLE"] = str(certificate) if has_bundle else ""

    source = here.snapshot()
    if is_trusted:
        here.run("snapshot", "push", "login", bucket.url)
        there.run("snapshot", "pull", bucket.url + "login")
        assert contents(there.stored("snapshot", "login")) == contents(source)
    else:
        assert "AWS_CA_BUNDLE" in here.refusal("snapshot", "push", "login", bucket.url)
        assert proxy.asked == []
