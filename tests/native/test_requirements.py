"""What configuring says on a system that lacks something. Stand-ins hide this system's files."""

import os
import re
import subprocess

import pytest

from manual import CHECKOUT
from template_store import TIMEOUT

HEADING = "This system lacks what Dayfly needs to build"


@pytest.fixture
def stand_ins(tmp_path):
    folder = tmp_path / "stand-ins"
    (folder / "linux").mkdir(parents=True)
    return folder


def pretend(stand_ins, versions):
    for module, version in versions.items():
        text = f"Name: {module}\nDescription: a stand-in\nVersion: {version}\n"
        (stand_ins / f"{module}.pc").write_text(text)


def configure(stand_ins, *options, **variables):
    """Runs CMake's configure step, and returns the lines that name a missing requirement."""
    command = ["cmake", "-G", "Ninja", "-S", CHECKOUT, "-B", stand_ins.with_name("build")]
    command += [f"-DCMAKE_C_FLAGS=-isystem {stand_ins}", *options]
    search = f"{stand_ins}:{os.environ.get('PKG_CONFIG_PATH', '')}"
    environment = {**os.environ, "PKG_CONFIG_PATH": search, **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    lacks = re.findall(r"^    (\S.*, for .*)$", done.stderr, re.MULTILINE)
    errors = 1 if lacks else 0
    assert done.returncode == errors, done.stderr
    assert done.stderr.count("CMake Error") == done.stderr.count(HEADING) == errors, done.stderr
    return lacks


def test_one_message_names_all_that_is_too_old_until_it_is_mended(stand_ins):
    header = stand_ins / "linux/userfaultfd.h"
    header.write_text("#define UFFD_API 0xAA\n")
    pretend(stand_ins, {"liburing": "0.7", "jansson": "2.9", "libcurl": "7.87.0"})
    assert configure(stand_ins) == [
        "the headers of Linux 6.1 or later, for KVM and /dev/userfaultfd: "
        "found no USERFAULTFD_IOC_NEW in <linux/userfaultfd.h>",
        "liburing 2.1 or later, for restricting the disks' io_uring and its workers: found 0.7",
        "jansson 2.14 or later, for JSON keys that are given by length: found 2.9",
        "libcurl 7.88 or later, for signing requests to S3 with AWS SigV4: found 7.87.0",
    ]

    header.unlink()
    pretend(stand_ins, {"liburing": "2.1", "jansson": "2.14", "libcurl": "7.88.0"})
    assert configure(stand_ins) == []


def test_absent_libraries_are_named_and_check_only_for_the_tests(stand_ins):
    hidden = {"PKG_CONFIG_LIBDIR": str(stand_ins), "PKG_CONFIG_PATH": ""}
    lacks = configure(stand_ins, **hidden)
    assert "libzstd, for compressing transfers: not found by pkg-config" in lacks
    assert configure(stand_ins, "-DBUILD_TESTING=ON", **hidden) == [
        *lacks,
        "check, for the unit tests: not found by pkg-config",
    ]


def test_a_missing_pkg_config_is_one_of_the_lacks(stand_ins):
    assert configure(stand_ins, PKG_CONFIG="/bin/false") == [
        "pkg-config, for finding the other libraries: not found"
    ]
