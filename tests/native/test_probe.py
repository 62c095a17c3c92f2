"""The self-test's probe, on this machine's own processors. Each fault is staged from outside."""

import ctypes
import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from template_store import TIMEOUT

PROBE = Path(os.environ["DAYFLY_BUILD"], "stage/libexec/dayfly/dayfly-probe")
PTRACE_GETFPREGS, PTRACE_SETFPREGS, PTRACE_ATTACH, PTRACE_DETACH = 14, 15, 16, 17
WAIT_FOR_THREADS = 0x40000000
LAST_XMM_BYTE = 160 + 16 * 16 - 1
CLOCKS_AT = {"TSC": 16, "monotonic clock": 24}


def probe(verb, board):
    return subprocess.run([PROBE, verb, board], capture_output=True, text=True, timeout=TIMEOUT)


@pytest.fixture
def board(tmp_path):
    return tmp_path / "board"


@pytest.fixture
def holder(board):
    pid = int(probe("hold", board).stdout)
    yield pid
    os.kill(pid, signal.SIGKILL)


def flip_a_bit(thread):
    def ptrace(request, data=None):
        return ctypes.CDLL(None).ptrace(request, thread, None, data) == 0

    if not ptrace(PTRACE_ATTACH):
        pytest.skip("this user may not trace a process that is not its child")
    os.waitpid(thread, WAIT_FOR_THREADS)
    state = (ctypes.c_ubyte * 512)()
    assert ptrace(PTRACE_GETFPREGS, state)
    state[LAST_XMM_BYTE] ^= 1
    assert ptrace(PTRACE_SETFPREGS, state) and ptrace(PTRACE_DETACH)


def test_it_finds_one_changed_bit_of_a_vector_register(board, holder):
    flags = Path("/proc/cpuinfo").read_text().split()
    kind = "AVX-512" if "avx512f" in flags else "AVX" if "avx" in flags else "SSE"
    assert probe("vectors", board).stdout == f"{len(os.sched_getaffinity(0))} vCPUs with {kind}\n"

    flip_a_bit(max({int(name) for name in os.listdir(f"/proc/{holder}/task")} - {holder}))
    found = probe("vectors", board)
    assert (found.returncode, found.stdout) == (1, "")
    assert f"the {kind} registers have changed, on 1 of" in found.stderr


@pytest.mark.parametrize("clock", CLOCKS_AT)
def test_it_finds_a_clock_that_has_gone_back(board, clock):
    assert probe("clocks", board).returncode == 0
    with board.open("r+b") as file:
        file.seek(CLOCKS_AT[clock])
        file.write(struct.pack("<q", 1 << 62))
    assert f"the {clock} of processor" in probe("clocks", board).stderr
