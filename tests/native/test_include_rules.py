"""tools/check_includes.py, which ./dev lint runs, on small trees and on the project."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


def run_checker(root, files):
    command = [sys.executable, CHECKOUT / "tools/check_includes.py", *files]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def faults_in(root, files):
    done = run_checker(root, files)
    faults = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (1 if faults else 0, "")
    return faults


@pytest.fixture
def check(tmp_path):
    """A function that writes files, given as text by path, and returns the faults in them."""

    def write_and_check(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return faults_in(tmp_path, files)

    return write_and_check


def including(*pairs):
    """Returns a tree in which the first file of each pair includes the second."""
    headers = {header: "" for _, header in pairs}
    return headers | {source: f'#include "{header}"\n' for source, header in pairs}


def test_the_project_keeps_the_rules():
    directories = [path.parent for path in CHECKOUT.glob("*/CMakeLists.txt")]
    files = [path for directory in directories for path in directory.rglob("*.[chS]")]
    assert CHECKOUT / "sandbox/dayfly.h" in files
    assert faults_in(CHECKOUT, files) == []


def test_a_fault_names_the_file_the_line_the_include_and_the_rule(check):
    source = '#include <stdio.h>\n\n#include "base/a.h"\n#include "vmm/a.h"\n'
    assert check({"net/a.c": source, "base/a.h": "", "vmm/a.h": ""}) == [
        'net/a.c:4: #include "vmm/a.h": net/ may include only net, base'
    ]


@pytest.mark.parametrize(
    ("source", "allowed", "forbidden"),
    [
        ("base/a.c", "base/a.h", "snapshot/a.h"),
        ("snapshot/a.c", "base/a.h", "virtio/a.h"),
        ("virtio/a.c", "snapshot/a.h", "vmm/a.h"),
        ("vmm/x86/a.S", "virtio/a.h", "net/a.h"),
        ("net/gateway/a.h", "net/a.h", "jailer/a.h"),
        ("jailer/a.c", "base/a.h", "tests/a.h"),
        ("guest/a.c", "base/a.h", "store/a.h"),
        ("store/a.c", "net/a.h", "keeper/a.h"),
        ("keeper/a.c", "guest/agent/a.h", "sandbox/dayfly.h"),
        ("transfer/a.c", "store/a.h", "guest/a.h"),
        ("sandbox/a.c", "keeper/a.h", "vmm/a.h"),
        ("sandbox/a.c", "transfer/a.h", "virtio/a.h"),
        ("cli/a.c", "sandbox/dayfly.h", "sandbox/sandbox.h"),
        ("cli/a.c", "store/a.h", "service/wire/a.h"),
        ("service/broker/a.c", "sandbox/dayfly.h", "sandbox/template/dayfly.h"),
        ("service/a.c", "jailer/a.h", "keeper/a.h"),
        ("tools/rig/a.c", "tools/rig/a.h", "base/a.h"),
    ],
)
def test_a_directory_includes_only_what_its_row_names(check, source, allowed, forbidden):
    assert check(including((source, allowed))) == []
    [fault] = check(including((source, forbidden)))
    assert fault.startswith(f'{source}:1: #include "{forbidden}": ')
    assert "may include only" in fault


@pytest.mark.parametrize("directory", ["bench", "docs", "packaging", "sdk", "tests"])
def test_what_is_not_the_product_may_include_anything(check, directory):
    assert check(including((f"{directory}/a.c", "vmm/a.h"), (f"{directory}/b.c", "cli/a.h"))) == []


@pytest.mark.parametrize(
    "line",
    [
        "#include <{}/a.h>",
        '#include "../{}/a.h"',
        '#include "base/../{}/a.h"',
        '  #  include"{}/a.h" /* A comment. */',
    ],
)
def test_the_spelling_of_an_include_does_not_hide_it(check, line):
    headers = {"base/a.h": "", "vmm/a.h": ""}
    assert check(headers | {"net/a.c": line.format("base")}) == []
    assert len(check(headers | {"net/a.c": line.format("vmm")})) == 1


def test_a_system_header_is_not_mistaken_for_the_projects(check):
    assert check({"base/a.c": "#include <net/if.h>\n", "net/a.h": ""}) == []


def test_a_quoted_include_is_looked_for_beside_its_file_first(check):
    tree = including(("base/a.c", "net/a.h"))
    assert len(check(tree)) == 1
    assert check(tree | {"base/net/a.h": ""}) == []


@pytest.mark.parametrize(
    ("one", "other", "below"),
    [
        ("service/broker", "service/wire", ""),
        ("service/broker", "service/nomad", "/sidecar"),
        ("service/nomad/a", "service/nomad/b", ""),
        ("vmm/api", "vmm/x86", ""),
        ("bench", "tests", "/unit"),
    ],
)
def test_sibling_directories_may_not_include_each_other(check, one, other, below):
    forth, back = (f"{one}/a.c", f"{other}/a.h"), (f"{other}{below}/a.c", f"{one}/a.h")
    assert check(including(forth)) == []
    assert check(including(back)) == []
    assert check(including(forth, back)) == [
        f'{forth[0]}:1: #include "{forth[1]}": {one}/ and {other}/ may not include each other',
        f'{back[0]}:1: #include "{back[1]}": {other}/ and {one}/ may not include each other',
    ]


def test_a_directory_and_its_subdirectory_may_include_each_other(check):
    assert check(including(("vmm/a.c", "vmm/x86/a.h"), ("vmm/x86/a.c", "vmm/a.h"))) == []


def test_an_include_against_the_table_does_not_put_the_opposite_ones_at_fault(check):
    [fault] = check(including(("net/a.c", "base/a.h"), ("base/a.c", "net/a.h")))
    assert fault.startswith("base/a.c:1: ")


def test_a_top_level_directory_needs_a_row(check):
    assert check({"base/extra/a.c": ""}) == []
    assert check({"extra/a.c": ""}) == [
        "extra/a.c: extra has no row in the table of tools/check_includes.py"
    ]


@pytest.mark.parametrize("files", [[], ["base/missing.c"]])
def test_it_does_not_pass_without_files_to_read(tmp_path, files):
    done = run_checker(tmp_path, files)
    assert done.returncode == 2
    assert "error: " in done.stderr
