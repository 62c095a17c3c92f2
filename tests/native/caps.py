"""The caps under which input past a limit must be refused."""

import resource

import pytest

from vmm_process import Launcher

MEMORY = 48 << 20
PROCESSOR_SECONDS = 2
# Without that capability, a program that sets a limit of its own cannot raise this one.
NO_RAISING = ["setpriv", "--bounding-set", "-sys_resource"]
NO_KVM = "absent-kvm"


def impose():
    """On this process and all that it starts. Past its time, the kernel kills it."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    # The cap counts each thread's stack, used or not.
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


@pytest.fixture(name="capped")
def capped_fixture(tmp_path):
    """Starts VMMs that have no KVM. One that has taken all its input fails with NO_KVM."""
    with Launcher(tmp_path) as launch:
        yield lambda *flags: launch("--kvm", NO_KVM, *flags, preexec_fn=impose)


def nested(depth):
    """A JSON object of so many levels."""
    return b'{"a":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


def crowded(key, size):
    """A JSON object of about that size, with a list that takes 70 times as much once parsed."""
    return b'{"%b":[%b{}]}' % (key.encode(), b"{}," * (size // 3 - 20))
