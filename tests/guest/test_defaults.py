"""The variables, the user and the directory that a create gives its commands and files."""

import pytest

from cli import Sandbox, dayfly, refusal, run_shell
from stored import snapshot

FLAGS = ["--env", "A=one", "--env", "B=two\nlines", "--user", "nobody", "--cwd", "new/app"]
SHOW = 'echo "$A,$B,$(id -un),$PWD"'
SHOWN = "one,two\nlines,nobody,/workspace/new/app"


@pytest.fixture(scope="module")
def custom(baked):
    with Sandbox(*FLAGS) as sandbox:
        yield sandbox


def test_a_command_takes_them_unless_it_has_its_own(custom):
    assert custom.shell(SHOW) == SHOWN
    own = ["--env", "B=mine", "--user", "root", "--cwd", ".."]
    assert custom.shell(SHOW, flags=own) == "one,mine,root,/workspace/new"
    assert custom.shell("id -u; id -G", flags=["--user", "nobody:staff"]) == "65534\n50"


def test_a_new_file_is_the_users_and_a_replaced_one_keeps_its_owner(custom, tmp_path):
    (tmp_path / "file").write_text("text")
    custom.shell("touch old", flags=["--user", "root"])
    for name in ("deep/new", "old"):
        dayfly("cp", tmp_path / "file", f"{custom.id}:{name}")
    assert custom.shell("stat -c %U . deep deep/new old").split() == [*["nobody"] * 3, "root"]
    dayfly("cp", f"{custom.id}:old", tmp_path / "back")
    assert (tmp_path / "back").read_text() == "text"


def test_copies_inherit_them_and_a_create_amends_them(custom):
    with custom.fork() as child, snapshot(custom):
        assert child.shell(SHOW) == SHOWN
        with Sandbox("--from", "test", "--env", "B=new", "--user", "0") as copy:
            assert copy.shell(SHOW) == "one,new,root,/workspace/new/app"
    assert run_shell(SHOW) == ",,root,/workspace"


@pytest.mark.long
def test_they_outlast_a_crash(baked):
    with Sandbox(*FLAGS, "--persistent") as kept:
        crash = ["sh", "-c", "echo b >/proc/sysrq-trigger; sleep 99"]
        refusal("exec", "--user", "root", kept.id, *crash)
        dayfly("wake", kept.id)
        assert kept.shell(SHOW) == SHOWN
        assert kept.inspect()["cold_boots"] == 1
        # This is version 1 of a stored format.
        stored = kept.exec("cat", "/etc/dayfly/defaults.1", flags=["--user", "root"]).stdout
        assert stored == b"nobody\0/workspace/new/app\0A=one\0B=two\nlines\0"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--user", "stranger"], 'the guest has no user "stranger"'),
        (["--user", "root:strangers"], 'the guest has no group "strangers"'),
        (["--cwd", "/etc/passwd"], "/etc/passwd"),
        (["--env", "NAME"], '"NAME" is not NAME=VALUE'),
        (["--env", "A=" + "x" * 70_000], "at most 64 KiB"),
    ],
    ids=["user", "group", "cwd", "variable", "large"],
)
def test_a_bad_one_is_named_and_leaves_no_sandbox(baked, flags, words):
    before = dayfly("ls", "--quiet").stdout
    assert words in refusal("create", *flags)
    assert dayfly("ls", "--quiet").stdout == before
