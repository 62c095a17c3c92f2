#!/usr/bin/python3 -I
"""dayfly-credentials: finds AWS credentials with botocore, for dayfly-transfer.

It stays root, since the shared files, the token files and a credential_process are root's.
A child with no privilege makes each HTTP request. The protocol is in transfer/credentials.h.
"""

import configparser
import contextlib
import ctypes
import errno
import functools
import itertools
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

TRANSFER_FD = 3
ANSWER_MAX = 1 << 20
ERROR_MAX = 400
# This must match the range of uids in jailer/confine.c.
FIRST_UNIQUE_UID = 0x70C00000
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38
# The pauses after which dayfly-transfer may ask again, in seconds.
PAUSES = (300, 60, 15)
# Files that identify an EC2 instance, and the text that each starts with on one.
EC2_SIGNS = {
    "/sys/class/dmi/id/sys_vendor": "amazon",
    "/sys/class/dmi/id/bios_vendor": "amazon",
    "/sys/hypervisor/uuid": "ec2",
}
EKS_POD_IDENTITY_HOST = "169.254.170.23"

# A short transfer with cached credentials never asks, and so need not pay for loading botocore.
transfer = socket.socket(fileno=TRANSFER_FD)
if not transfer.recv(1, socket.MSG_PEEK):
    sys.exit()

try:
    import botocore.awsrequest
    import botocore.exceptions
    import botocore.httpsession
    import botocore.session
    import botocore.utils
except ImportError:
    transfer.send(json.dumps({"error": "no botocore", "code": errno.ENOPKG}).encode())
    sys.exit(1)

send_directly = botocore.httpsession.URLLib3Session.send


class OutOfTime(BaseException):
    """Does not derive from Exception, so that botocore does not catch it and try again."""


def drop_privileges() -> None:
    prctl = ctypes.CDLL(None).prctl
    uid = FIRST_UNIQUE_UID + os.getpid()
    for capability in itertools.count():
        if prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) != 0:
            break
    os.setgroups([])
    os.setresgid(uid, uid, uid)
    os.setresuid(uid, uid, uid)
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0:
        raise PermissionError("cannot drop privileges")


def send_and_exit(session: Any, request: Any, pipe: int) -> NoReturn:
    try:
        try:
            transfer.close()
            drop_privileges()
            response = send_directly(session, request)
            body = response.content.decode("latin-1")
            answer = {"status": response.status_code, "headers": {**response.headers}, "body": body}
        except Exception as error:
            answer = {"failure": type(error).__name__, "text": str(error)}
        with open(pipe, "w") as output:
            json.dump(answer, output)
    finally:
        os._exit(0)


class Body:
    """What botocore reads the content of a response from."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def stream(self) -> list[bytes]:
        return [self.content]


def send_unprivileged(session: Any, request: Any) -> Any:
    """Takes the place of the one method through which botocore speaks HTTP."""
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        os.close(ours)
        send_and_exit(session, request, theirs)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        text = pipe.read(ANSWER_MAX)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    if len(text) == ANSWER_MAX:
        raise ValueError(f"the answer from {request.url} is too large")
    answer = json.loads(text)
    if "failure" not in answer:
        body = Body(answer["body"].encode("latin-1"))
        return botocore.awsrequest.AWSResponse(
            request.url, answer["status"], answer["headers"], body
        )
    # botocore tries again after these, or goes on to the next source.
    for kind in botocore.utils.RETRYABLE_HTTP_ERRORS:
        if kind.__name__ == answer["failure"]:
            raise kind(endpoint_url=request.url)
    raise ConnectionError(answer["text"])


def is_ec2_instance() -> bool:
    for path, start in EC2_SIGNS.items():
        with contextlib.suppress(OSError):
            if Path(path).read_text(errors="replace").lower().startswith(start):
                return True
    return False


class Session(botocore.session.Session):  # type: ignore[misc]
    """Adds the settings that the AWS tools have gained since Debian 12's botocore."""

    def __init__(self) -> None:
        if path := os.environ.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"):
            os.environ["AWS_CONTAINER_AUTHORIZATION_TOKEN"] = Path(path).read_text().strip()
        super().__init__()
        if region := os.environ.get("AWS_REGION"):
            self.set_config_variable("region", region)
        # Outside EC2, the metadata address is unused or belongs to another cloud, and a request
        # to it takes seconds.
        if not self.get_config_variable("ec2_metadata_service_endpoint") and not is_ec2_instance():
            self.get_component("credential_provider").remove("iam-role")

    def endpoint_of(self, service: str) -> str | None:
        profile, config = self.get_scoped_config(), self.full_config
        name, key = profile.get("services"), service.replace("-", "_")
        services = config.get("services", {}).get(name) or config.get(f"services {name}", {})
        choices = (
            os.environ.get(f"AWS_ENDPOINT_URL_{key.upper()}"),
            os.environ.get("AWS_ENDPOINT_URL"),
            services.get(key, {}).get("endpoint_url"),
            profile.get("endpoint_url"),
        )
        return next(filter(None, choices), None)

    def create_client(self, service_name: str, **options: Any) -> Any:
        if bundle := self.get_config_variable("ca_bundle"):
            options["verify"] = readable_copy(bundle)
        region = options.get("region_name") or self.get_config_variable("region")
        options["region_name"] = region or "us-east-1"
        options["endpoint_url"] = self.endpoint_of(service_name)
        return super().create_client(service_name, **options)


@functools.cache
def readable_copy(path: str) -> str:
    """The path of a copy that a child can open, even if only root may read the file."""
    copy = os.memfd_create("certificates")
    os.write(copy, Path(path).read_bytes())
    return f"/proc/self/fd/{copy}"


def describe_profile(session: Session) -> dict[str, object]:
    return {
        "region": session.get_config_variable("region"),
        "endpoint": session.endpoint_of("s3"),
        "ca_bundle": session.get_config_variable("ca_bundle"),
    }


def describe(session: Session) -> dict[str, object]:
    answer = describe_profile(session)
    if not (credentials := session.get_credentials()):
        return answer
    frozen = credentials.get_frozen_credentials()
    expires_within = getattr(credentials, "refresh_needed", lambda seconds: False)
    return answer | {
        "access_key": frozen.access_key,
        "secret_key": frozen.secret_key,
        "token": frozen.token,
        "source": credentials.method,
        "pause": next((pause for pause in PAUSES if not expires_within(2 * pause)), 1),
    }


class Chain:
    def __init__(self) -> None:
        self.session: Session | None = None

    def find(self, anew: bool) -> dict[str, object]:
        """botocore refreshes what expires. A new session also reads every file again."""
        if self.session and not anew:
            with contextlib.suppress(Exception):
                return describe(self.session)
        self.session = Session()
        return describe(self.session)


def end_children() -> None:
    for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        os.kill(int(pid), signal.SIGKILL)


def run_out_of_time(*_: object) -> NoReturn:
    raise OutOfTime


def serve(chain: Chain, request: dict[str, Any]) -> dict[str, object]:
    try:
        signal.alarm(request["seconds"])
        if request.get("profile_only"):
            return describe_profile(Session()) | {"pause": PAUSES[0]}
        return chain.find(request["anew"])
    except OutOfTime:
        end_children()
        text = f"their source did not answer in {request['seconds']} seconds"
    except Exception as error:
        text = f"an answer lacks {error}" if isinstance(error, KeyError) else str(error)
    finally:
        signal.alarm(0)
    printable = "".join(one if one.isprintable() else " " for one in text[:ERROR_MAX]).strip()
    # botocore ends its sentence with what a credential_process has printed, which may be nothing.
    if not printable or printable.endswith(":"):
        printable += " it failed, and gave no cause"
    return {"error": printable.strip(), "code": errno.EKEYREJECTED}


def adapt_botocore() -> None:
    botocore.httpsession.URLLib3Session.send = send_unprivileged
    botocore.utils.ContainerMetadataFetcher._ALLOWED_HOSTS.append(EKS_POD_IDENTITY_HOST)
    # The shared files may start with a byte order mark.
    parser: Any = configparser.RawConfigParser
    parser.read = functools.partialmethod(parser.read, encoding="utf-8-sig")
    # As for dayfly-transfer, an empty variable is one that is not set.
    for name, value in list(os.environ.items()):
        if name.startswith("AWS_") and not value:
            del os.environ[name]


def main() -> None:
    adapt_botocore()
    signal.signal(signal.SIGALRM, run_out_of_time)
    chain = Chain()
    transfer.set_inheritable(False)
    while request := transfer.recv(ANSWER_MAX):
        transfer.send(json.dumps(serve(chain, json.loads(request))).encode())


if __name__ == "__main__":
    main()
