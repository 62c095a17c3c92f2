"""Credentials from wherever the AWS tools find them, and buckets in other regions.

Every address and name here is a mock's, inside the sealed network that conftest.py insists on.
"""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
from aws_mocks import Amazon, Issuer, certify, complaint, in_seconds
from homes import TIMEOUT, assert_powerless, child_of, contents, helper_of, lender

from fault_proxy import Gate, after
from vmm_process import wait_until

ROLE = "arn:aws:iam::123456789012:role/dayfly"


@pytest.fixture
def amazon(here, bucket):
    """A mock S3 endpoint. The home `here` points at it and has a snapshot, but no credentials."""
    made = Amazon(bucket.seaweed)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
        del here.env[name]
    here.env |= {"AWS_ENDPOINT_URL": made.url, "AWS_MAX_ATTEMPTS": "1"}
    here.snapshot()
    yield made
    made.go_away()


@pytest.fixture
def keys(bucket):
    """Returns the bucket's access keys as lines for an AWS shared credentials file."""
    seaweed = bucket.seaweed
    return f"aws_access_key_id = {seaweed.key}\naws_secret_access_key = {seaweed.secret}\n"


@pytest.fixture
def make_issuer(bucket):
    with contextlib.ExitStack() as stack:

        def make(address=None, tls=None):
            """With an address, it listens on port 80 there."""
            if address:
                subprocess.check_call(["ip", "address", "add", address, "dev", "lo"])
                stack.callback(
                    subprocess.call, ["ip", "address", "del", address + "/32", "dev", "lo"]
                )
            place = (address, 80) if address else ("127.0.0.1", 0)
            made = Issuer(bucket.seaweed.key, bucket.seaweed.secret, place, tls)
            return stack.enter_context(contextlib.closing(made))

        yield make


@pytest.fixture
def issuer(make_issuer):
    return make_issuer()


def write(home, name, text):
    """Writes a file in the home's ~/.aws that only root can read, and returns its path."""
    path = Path(home.env["HOME"], ".aws", name)
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)
    return str(path)


def push(home, bucket, **options):
    return home.start("snapshot", "push", "login", bucket.url, **options)


def assert_pushes(home, bucket, **options):
    home.finish(push(home, bucket, **options))
    assert "login.dayfly" in bucket.sizes()


def refusal(home, bucket, **options):
    home.finish(push(home, bucket, **options), 125)
    assert bucket.seaweed.secret not in home.stderr
    return home.stderr


def after_mounts(script):
    """Returns a command that runs `script` and then dayfly in a new mount namespace."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec dayfly "$@"', "sh"]


def made_by(vendor):
    script = "mount -t tmpfs none /sys; mkdir -p /sys/class/dmi/id"
    return after_mounts(f"{script}; echo {vendor} >/sys/class/dmi/id/sys_vendor")


WITHOUT_BOTOCORE = after_mounts("mount -t tmpfs none /usr/lib/python3/dist-packages")


def test_the_default_profile_is_read_as_people_type_it(here, bucket, amazon, keys):
    assert "no credentials were found" in refusal(here, bucket)
    write(here, "credentials", f"\ufeff[default]\n\n# mine\n{keys}".replace("\n", "\r\n"))
    assert_pushes(here, bucket)


@pytest.mark.parametrize(
    "lines", ["endpoint_url = {}", "services = own\n[services own]\ns3 =\n  endpoint_url = {}"]
)
def test_a_profile_names_the_region_and_the_endpoint(here, bucket, amazon, keys, lines):
    amazon.region = "eu-west-3"
    lines = lines.format(here.env.pop("AWS_ENDPOINT_URL"))
    write(here, "credentials", "[default]\naws_access_key_id = a\naws_secret_access_key = b\n")
    config = write(here, "other", f"[profile fleet]\n{keys}region = eu-west-3\n{lines}\n")
    here.env |= {"AWS_PROFILE": "fleet", "AWS_CONFIG_FILE": config}
    assert_pushes(here, bucket)
    assert len(amazon.asked) == len(amazon.served)


def test_keys_in_the_environment_come_first_and_start_no_helper(here, bucket, amazon):
    write(here, "config", "not even a config")
    here.env |= bucket.seaweed.environment | {"AWS_ENDPOINT_URL": amazon.url}
    amazon.rule = after(0, gate := Gate())
    pushing = push(here, bucket)
    wait_until(lambda: gate.held)
    helper = helper_of(pushing)
    assert Path(f"/proc/{helper}/task/{helper}/children").read_text() == ""
    gate.opened.set()
    here.finish(pushing)


@pytest.fixture
def local_amazon(bucket, tmp_path):
    """Runs dayfly so that a request which misses the profile's endpoint goes to the loopback."""
    hosts = [
        f"{bucket.seaweed.bucket}.s3.{one}.amazonaws.com" for one in ("us-east-1", "eu-west-3")
    ]
    (tmp_path / "hosts").write_text(f"127.0.0.1 {' '.join(hosts)}\n")
    return after_mounts(f"mount --bind {tmp_path}/hosts /etc/hosts")


def test_keys_in_the_environment_leave_the_profile_its_settings(
    here, bucket, amazon, local_amazon, tmp_path
):
    certificate, amazon.tls = certify(tmp_path, "IP:127.0.0.1")
    amazon.go_away()
    amazon.region = "eu-west-3"
    amazon.come_back()
    del here.env["AWS_ENDPOINT_URL"]
    here.env["AWS_ACCESS_KEY_ID"] = bucket.seaweed.key
    here.env["AWS_SECRET_ACCESS_KEY"] = bucket.seaweed.secret
    settings = f"endpoint_url = https://127.0.0.1:{amazon.port}\nca_bundle = {certificate}\n"
    write(here, "config", f"[default]\n{settings}region = eu-west-3\ncredential_process = false\n")
    assert_pushes(here, bucket, program=local_amazon)
    assert len(amazon.asked) == len(amazon.served)

    write(here, "config", "[default")
    assert "cannot read the AWS profile" in refusal(here, bucket, program=local_amazon)


def test_a_broken_profile_says_how_to_go_unsigned(here, bucket, amazon, local_amazon):
    url = here.env.pop("AWS_ENDPOINT_URL")
    write(here, "config", f"[default]\nendpoint_url = {url}\ncredential_process = false\n")
    error = refusal(here, bucket, program=local_amazon)
    assert "custom-process: it failed, and gave no cause" in error
    assert "AWS_NO_SIGN_REQUEST=true" in error
    here.env["AWS_NO_SIGN_REQUEST"] = "perhaps"
    assert "must be true or false" in refusal(here, bucket, program=local_amazon)
    assert amazon.asked == []

    here.env["AWS_NO_SIGN_REQUEST"] = "True"
    for keys in ({}, {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}):
        here.env |= keys
        here.finish(here.start("snapshot", "pull", bucket.url + "it", program=local_amazon), 125)
        assert "was not signed" in here.stderr
        assert "authorization" not in amazon.asked.pop().headers


def use_process(home, bucket, token, lifetime=3600):
    seaweed = bucket.seaweed
    answer = {"Version": 1, "AccessKeyId": seaweed.key, "SecretAccessKey": seaweed.secret}
    answer |= {"SessionToken": token, "Expiration": in_seconds(lifetime)}
    path = write(home, "an answer", json.dumps(answer))
    write(home, "config", f'[default]\ncredential_process = cat "{path}"\n')


def test_a_credential_process_is_run(here, bucket, amazon):
    use_process(here, bucket, "printed")
    assert_pushes(here, bucket)
    assert amazon.tokens() == ["printed"]


def test_a_profile_assumes_a_role(here, bucket, amazon, issuer):
    write(here, "credentials", "[me]\naws_access_key_id = source\naws_secret_access_key = b\n")
    write(here, "config", f"[default]\nrole_arn = {ROLE}\nsource_profile = me\n")
    here.env["AWS_ENDPOINT_URL_STS"] = issuer.url
    assert_pushes(here, bucket)
    assert [form["RoleArn"] for *_, form in issuer.asked] == [ROLE]
    assert amazon.tokens() == ["issued-1"]


def use_web_identity(home, issuer):
    token = write(home, "token", issuer.password)
    home.env |= {"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": ROLE}
    home.env["AWS_ENDPOINT_URL_STS"] = issuer.url


def use_container(home, issuer):
    home.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = write(home, "token", issuer.password)
    home.env["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = issuer.url + "/v1/credentials"


def use_instance(home, issuer):
    home.env |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer.url, "AWS_EC2_METADATA_DISABLED": ""}


@pytest.mark.parametrize("use", [use_web_identity, use_container, use_instance])
def test_a_role_whose_credentials_expire_gets_new_ones(here, there, bucket, amazon, issuer, use):
    """The token that proves the role changes meanwhile, too."""
    use(here, issuer)
    amazon.rule = after(2, gate := Gate())
    pushing = push(here, bucket)
    wait_until(lambda: len(gate.held) >= 2)
    amazon.expired, issuer.password = {"issued-1"}, "second"
    use(here, issuer)
    gate.opened.set()
    here.finish(pushing)
    assert amazon.tokens() == ["issued-1", "issued-2"]
    there.run("snapshot", "pull", bucket.url + "login")
    assert contents(there.stored("snapshot", "login")) == contents(here.stored("snapshot", "login"))


@pytest.mark.parametrize(("lifetime", "is_refreshed"), [(29, True), (3600, False)])
def test_credentials_are_refreshed_before_they_expire(here, bucket, amazon, lifetime, is_refreshed):
    use_process(here, bucket, "old", lifetime)
    amazon.rule = after(0, gate := Gate())
    pushing = push(here, bucket)
    wait_until(lambda: gate.held)
    use_process(here, bucket, "new")
    time.sleep(1.1)
    gate.opened.set()
    here.finish(pushing)
    assert amazon.tokens() == (["old", "new"] if is_refreshed else ["old"])


def test_a_service_keeps_credentials_between_transfers_while_they_last(here, bucket, amazon, key):
    def token_of_next_transfer():
        amazon.served.clear()
        service.stdin.write(b"!")
        service.stdin.flush()
        assert service.stdout.readline(), service.stderr.read()
        (token,) = amazon.tokens()
        return token

    use_process(here, bucket, "pushing")
    here.run("snapshot", "push", "login", bucket.url, key.flag)
    use_process(here, bucket, "short", 29)
    service = lender(here, key, bucket.url + "login")
    assert service.stdout.readline()
    use_process(here, bucket, "long")
    time.sleep(1.1)
    assert token_of_next_transfer() == "long"
    use_process(here, bucket, "later")
    assert token_of_next_transfer() == "long"
    amazon.expired = {"long"}
    assert token_of_next_transfer() == "later"
    here.finish(service)


def test_a_refresh_that_fails_says_why(here, bucket, amazon, issuer):
    use_web_identity(here, issuer)
    amazon.rule = after(0, gate := Gate())
    pushing = push(here, bucket)
    wait_until(lambda: gate.held)
    amazon.expired, issuer.password = {"issued-1"}, "second"
    gate.opened.set()
    here.finish(pushing, 125)
    assert "cannot refresh the AWS credentials" in here.stderr
    assert "not that role" in here.stderr


def test_a_store_that_takes_every_token_for_expired_is_given_up(here, bucket, amazon, issuer):
    use_container(here, issuer)
    amazon.expired = {f"issued-{number}" for number in range(99)}
    assert "400 ExpiredToken" in refusal(here, bucket)
    assert len(issuer.asked) == 4


@pytest.mark.parametrize(
    ("address", "variable", "value"),
    [
        ("169.254.170.2", "RELATIVE_URI", "/v2/credentials/1"),
        ("169.254.170.23", "FULL_URI", "http://169.254.170.23/v1/credentials"),
    ],
    ids=["ecs", "eks"],
)
def test_a_containers_agent_is_found(here, bucket, amazon, make_issuer, address, variable, value):
    here.env["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = make_issuer(address).password
    here.env[f"AWS_CONTAINER_CREDENTIALS_{variable}"] = value
    assert_pushes(here, bucket)


def test_the_metadata_service_is_asked_only_on_an_ec2_instance(here, bucket, amazon, make_issuer):
    issuer = make_issuer("169.254.169.254")
    refusal(here, bucket, program=made_by("Amazon EC2"))
    del here.env["AWS_EC2_METADATA_DISABLED"]
    refusal(here, bucket, program=made_by("QEMU"))
    assert issuer.asked == []
    assert_pushes(here, bucket, program=made_by("Amazon EC2"))
    assert amazon.tokens() == ["issued-1"]


def test_root_speaks_no_http_and_the_helper_ends_with_the_transfer(
    here, bucket, amazon, make_issuer, tmp_path
):
    certificate, tls = certify(tmp_path, "IP:127.0.0.1")
    issuer = make_issuer(tls=tls)
    use_web_identity(here, issuer)
    here.env["AWS_CA_BUNDLE"] = write(here, "bundle", certificate.read_text())
    issuer.on_request = asking = Gate()
    amazon.rule = after(0, sending := Gate())
    pushing = push(here, bucket)
    wait_until(lambda: asking.held)
    finder = child_of(helper_of(pushing))
    assert_powerless(child_of(finder))
    sockets = subprocess.check_output(["ss", "-Htnp", "dst", issuer.url[8:]], text=True)
    assert f"pid={child_of(finder)}," in sockets
    assert f"pid={finder}," not in sockets
    asking.opened.set()
    wait_until(lambda: sending.held)
    assert_powerless(helper_of(pushing))
    sending.opened.set()
    here.finish(pushing)
    wait_until(lambda: not Path(f"/proc/{finder}/exe").exists())

    del here.env["AWS_CA_BUNDLE"]
    assert "CERTIFICATE_VERIFY_FAILED" in refusal(here, bucket)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("[profile other]", "(fleet) could not be found"),
        ("[profile fleet", "Unable to parse config file"),
        ("[profile fleet]\ncredential_process = sh -c 'echo log in >&2; false'", "log in"),
        ("[profile fleet]\ncredential_process = /no/such/program", "/no/such/program"),
        ("[profile fleet]\naws_access_key_id = a\n  b\naws_secret_access_key = c", "stray"),
        ("[profile fleet]\nregion = a/b", "the profile's region"),
    ],
    ids=range(6),
)
def test_a_source_that_fails_is_named_and_nothing_is_sent(here, bucket, amazon, config, words):
    write(here, "config", config)
    here.env["AWS_PROFILE"] = "fleet"
    assert words in refusal(here, bucket)
    assert amazon.asked == []


def test_a_source_that_hangs_is_ended(here):
    """The helper is asked directly, since a transfer would wait for a minute."""
    write(here, "config", "[default]\ncredential_process = sleep 600\n")
    helper = Path(os.environ["DAYFLY_BUILD"], "stage/libexec/dayfly/dayfly-credentials")
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        process = here.start(program=["sh", "-c", 'exec "$0" 3<&0', helper], stdin=theirs)
        ours.settimeout(TIMEOUT)
        ours.send(b'{"anew": true, "seconds": 2}')
        assert "did not answer in 2 seconds" in json.loads(ours.recv(4096))["error"]
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        wait_until(lambda: not any(Path(f"/proc/{pid}/exe").exists() for pid in children))
    here.finish(process)


def test_without_botocore_keys_and_public_buckets_still_work(here, bucket, amazon):
    assert "python3-botocore" in refusal(here, bucket, program=WITHOUT_BOTOCORE)
    assert "authorization" not in amazon.asked.pop().headers
    here.env["AWS_PROFILE"] = "fleet"
    assert "python3-botocore" in refusal(here, bucket, program=WITHOUT_BOTOCORE)
    assert amazon.asked == []
    here.env |= bucket.seaweed.environment
    assert_pushes(here, bucket, program=WITHOUT_BOTOCORE)


@pytest.mark.parametrize("way", ["header", "body"])
def test_a_store_that_names_another_region_is_asked_again_once(here, bucket, amazon, keys, way):
    write(here, "credentials", f"[default]\n{keys}")
    amazon.region = "eu-west-3"
    if way == "body":
        region = "<Region>eu-west-3</Region>"
        amazon.wrong_region = lambda: complaint(400, "AuthorizationHeaderMalformed", region)
    assert_pushes(here, bucket)
    assert len(amazon.asked) == len(amazon.served) + 1


def test_a_store_cannot_send_requests_elsewhere(here, bucket, amazon, keys, issuer):
    write(here, "credentials", f"[default]\n{keys}")
    headers = {"Location": issuer.url, "x-amz-bucket-region": "elsewhere.test/"}
    amazon.region = "eu-west-3"
    amazon.wrong_region = lambda: complaint(307, "TemporaryRedirect", headers=headers)
    assert "307 TemporaryRedirect" in refusal(here, bucket)
    assert (len(amazon.asked), issuer.asked) == (1, [])


@pytest.mark.parametrize("has_botocore", [True, False])
def test_at_amazon_another_region_is_another_host(
    here, bucket, amazon, keys, tmp_path, has_botocore
):
    """Without botocore, keys in the environment work beside a config file that cannot be read."""
    hosts = [
        f"{bucket.seaweed.bucket}.s3.{one}.amazonaws.com" for one in ("us-east-1", "eu-west-3")
    ]
    certificate, amazon.tls = certify(tmp_path, ",".join(f"DNS:{host}" for host in hosts))
    amazon.go_away()
    amazon.port, amazon.region = 443, "eu-west-3"
    amazon.come_back()
    write(here, "config", f"[default]\n{keys}ca_bundle = {certificate}\n")
    del here.env["AWS_ENDPOINT_URL"]
    (tmp_path / "hosts").write_text(f"127.0.0.1 {' '.join(hosts)}\n")
    mounts = f"mount --bind {tmp_path}/hosts /etc/hosts"
    if not has_botocore:
        mounts += "; mount -t tmpfs none /usr/lib/python3/dist-packages"
        here.env["AWS_ACCESS_KEY_ID"] = bucket.seaweed.key
        here.env["AWS_SECRET_ACCESS_KEY"] = bucket.seaweed.secret
        here.env["AWS_CA_BUNDLE"] = str(certificate)
    assert_pushes(here, bucket, program=after_mounts(mounts))
    assert list(dict.fromkeys(one.headers["host"] for one in amazon.asked)) == hosts
