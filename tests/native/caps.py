"""Memory and CPU limits within which a program must refuse oversized input."""

import resource

import pytest

from vmm_process import Launcher

MEMORY = 48 << 20
PROCESSOR_SECONDS = 2
# Without that capability, a program that sets a limit of its own cannot raise this one.
NO_RAISING = ["setpriv", "--bounding-set", "-sys_resource"]
NO_KVM = "absent-kvm"


def impose():
    """Limits this process and its children. The kernel kills one that exceeds its CPU time."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    # The cap counts each thread's stack, used or not.
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.fixture(name="capped")
def capped_fixture(tmp_path):
    """Starts VMMs under the limits and without KVM. A VMM that accepts all of its input then fails
    with NO_KVM."""
    with Launcher(tmp_path) as launch:
        yield lambda *flags: launch("--kvm", NO_KVM, *flags, preexec_fn=impose)


def nested(depth):
    """Returns a JSON object that is nested `depth` levels deep."""
    return b'{"a":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def crowded(key, size):
    """Returns a JSON object of about `size` bytes that needs 70 times as much memory once
    parsed."""
    return b'{"%b":[%b{}]}' % (key.encode(), b"{}," * (size // 3 - 20))
