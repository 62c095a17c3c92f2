"""What ./dev test chooses to run, and what CI makes of the results."""

import os
import sys
import time
from pathlib import Path

import pytest

import main
import tally
from main import command_of, parse_arguments
from parts import BY_PATH, NO_PREFAULT, SUITES

TESTS = Path(__file__).parents[1]
NO_KVM = "/dev/kvm is missing, or this user may not open it"


def chosen(line):
    return [(part.name, *part.paths) for part in parse_arguments(line.split())[0]]


def write_report(folder, *outcomes):
    cases = "".join(f"<testcase>{outcome}</testcase>" for outcome in outcomes)
    (folder / "part.xml").write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    return folder / "part.xml"


def skip(reason):
    return f'<skipped message="{reason}"/>'


@pytest.mark.parametrize("suite", SUITES)
def test_every_part_of_every_suite_gets_the_arguments(suite):
    parts, arguments = parse_arguments([suite, "-k", "guest", "--kernel", "newest", "-x"])
    assert len(parts) == len(SUITES[suite])
    for part in parts:
        assert command_of(part, arguments)[-3:] == ["-k", "guest", "-x"]
        assert part.kernel in ("newest", "6.1")


def test_every_file_of_tests_is_in_a_suite_and_can_be_named():
    in_suites = [part for parts in SUITES.values() for part in parts]
    for file in TESTS.rglob("test_*.py"):
        path = file.relative_to(TESTS.parent)
        for parts in (in_suites, BY_PATH):
            assert any(path.is_relative_to(own) for part in parts for own in part.paths), path


def test_paths_find_their_parts():
    assert chosen("tests/guest/test_run.py tests/guest/test_ids.py::one") == [
        ("guest", "tests/guest/test_run.py", "tests/guest/test_ids.py::one")
    ]
    assert [name for name, *_ in chosen("tests/cluster/")] == ["store", "cluster"]
    assert chosen("tests/cluster/test_cluster_joining.py")[0][0] == "store"
    assert len(chosen("tests")) == len(BY_PATH)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("slow", "the suites are: unit"),
        ("docs", "holds no tests"),
        ("--kernel 6.1 guest", "must come before the options"),
        ("-x tests/guest", "must come before the options"),
        ("-x ./tests/guest", "must come before the options"),
        ("-x cluster", "must come before the options"),
        ("unit bogus", 'no suite or path "bogus"'),
        ("guest tests/guest", "either suites or paths"),
    ],
)
def test_a_wrong_line_is_refused(line, words, capsys):
    with pytest.raises(SystemExit):
        chosen(line)
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("console", "outcomes", "passes"),
    [
        ("Kernel panic", [False, True], True),
        ("Kernel panic", [False, False], False),
        ("all is well", [False], False),
        (None, [False], False),
    ],
)
def test_only_a_panic_of_the_rig_earns_one_more_run(
    console, outcomes, passes, tmp_path, monkeypatch
):
    log, left = tmp_path / "console.log", [*outcomes]
    log.write_text("Kernel panic, in an earlier run")
    os.utime(log, (0, 0))

    def run_part(*_):
        if console:
            log.write_text(console)
            os.utime(log, (time.time() + 1,) * 2)
        return left.pop(0)

    monkeypatch.setattr(main, "RIG_CONSOLE", log)
    monkeypatch.setattr(main, "RESULTS", tmp_path)
    monkeypatch.setattr(main, "run_part", run_part)
    assert (main.run_past_panic(SUITES["guest"][0], [], sys.stdout), left) == (passes, [])


def test_only_a_missing_kvm_excuses_a_skip(tmp_path):
    counted = tally.count([write_report(tmp_path, "", skip(NO_KVM), skip("it needs root"))])
    assert tally.forbidden_skips(counted, has_kvm=False) == ["it needs root"]
    assert tally.forbidden_skips(counted, has_kvm=True) == [NO_KVM, "it needs root"]


@pytest.mark.parametrize(
    ("suite", "name", "reason", "fails"),
    [
        ("release", "install", "a clean system needs root", True),
        ("release", "guest-newest", NO_PREFAULT, True),
        ("release", "guest-6.1", NO_PREFAULT, False),
        ("native", "native", "it needs root", False),
    ],
)
def test_release_fails_on_a_skip_that_it_does_not_expect(
    tmp_path, monkeypatch, suite, name, reason, fails
):
    monkeypatch.setattr(main, "report_of", lambda _: write_report(tmp_path, "", skip(reason)))
    [part] = [part for part in SUITES[suite] if part.name == name]
    assert main.has_skipped_wrongly(part) == fails


@pytest.mark.parametrize(
    ("outcomes", "status", "last_line"),
    [
        (["", ""], 0, "2 passed, 0 failed, 0 skipped"),
        (["", skip("no time")], 1, "1 passed, 0 failed, 1 skipped"),
        (["", "<failure/>", "<error/>"], 1, "1 passed, 2 failed, 0 skipped"),
        ([], 1, "0 passed, 0 failed, 0 skipped"),
    ],
)
def test_the_last_line_of_ci_counts_the_skips(tmp_path, capsys, outcomes, status, last_line):
    write_report(tmp_path, *outcomes)
    assert tally.main(tmp_path) == status
    assert capsys.readouterr().out.splitlines()[-1] == last_line
