"""Named shells, which remember their state from one command line to the next."""

import itertools

import pytest

from cli import dayfly, refusal

NUMBERS = itertools.count()


@pytest.fixture
def shell(shared_box):
    name = f"shell-{next(NUMBERS)}"

    def run(line, *flags, status=0, box=shared_box, **options):
        done = box.exec(line, flags=["--shell", name, *flags], status=status, **options)
        assert status != 0 or done.stderr == b""
        return (done.stdout + done.stderr).decode()

    return run


def test_the_directory_variables_and_functions_last(shell):
    shell(
        "mkdir -p '/tmp/a b'; cd /usr; pushd '/tmp/a b'; export A=$'1\\n\"$x'; local=(é 'b c');"
        "unset LANG; shopt -s extglob\n"
        "greet() { case $1 in @(a|b)) echo hello;; esac; }; alias hi='greet a'; umask 077"
    )
    assert shell(
        'pwd; printenv A; echo "${local[1]}" ${LANG-unset}; printenv local; hi; umask'
    ) == ('/tmp/a b\n1\n"$x\nb c unset\nhello\n0077\n')
    assert shell("cd -; cd -; popd") == "/usr\n/tmp/a b\n/usr\n"
    assert shell("echo $# $(declare -F | grep -cv __dayfly)") == "0 1\n"


@pytest.mark.parametrize(
    ("line", "flags", "status"),
    [
        ("exit 3", [], 3),
        ("if then", [], 2),
        ("echo 'unclosed", [], 2),
        ("sleep 999", ["--timeout", "5"], 124),
        ("set -eux; false; echo never", [], 1),
        ("exec sh -c 'exit 4'", [], 4),
        ("kill -9 $$", [], 137),
        ("for name in shift set eval exit local; do builtin eval $name'() { :; }'; done", [], 0),
        ("shopt -s extglob\nf() { echo +(a); }\nshopt -u extglob", [], 0),
        ("PATH=; exec 2>&-; trap 'exit 6' EXIT; cd() { :; }; IFS=e", [], 6),
    ],
)
def test_nothing_wedges_it(shell, line, flags, status):
    shell("cd /tmp; kept=yes")
    assert "never" not in shell(line, *flags, status=status).replace("echo never", "")
    assert shell('false; echo "$PWD $kept"') == "/tmp yes\n"


def test_what_came_before_an_exit_lasts(shell):
    shell("cd /usr; exit 1", status=1)
    assert shell("pwd") == "/usr\n"


def test_a_variable_too_large_for_any_program_lasts(shell):
    shell("printf -v BIG %200000s; export BIG")
    assert shell("echo ${#BIG}") == "200000\n"


def test_each_run_has_its_own_output_input_and_line_numbers(shell):
    shell("(sleep 0.1; echo late) &")
    assert shell("cat", "-i", input=b"given") == "given"
    assert shell("true\nabsent", status=127) == "bash: line 2: absent: command not found\n"


def test_cwd_and_env_act_as_cd_and_export(shell):
    shell("cd /usr; export A=old")
    shell("", "--cwd", "lib", "--env", "A=$(new)")
    assert shell("pwd; printenv A") == "/usr/lib\n$(new)\n"
    assert "No such file" in shell("echo ran", "--cwd", "absent", status=1)


def test_a_command_does_not_run_in_the_wrong_directory(shell):
    shell("mkdir /tmp/brief; cd /tmp/brief; rmdir /tmp/brief")
    answer = shell("echo $((6 * 7))", status=1)
    assert "/tmp/brief is gone" in answer and "42" not in answer
    assert shell("pwd") == "/workspace\n"


def test_shells_and_users_are_apart_and_a_fork_has_them(shell, shared_box):
    shell("A=mine")
    assert shared_box.exec("echo ${A-none}", flags=["--shell", "other"]).stdout == b"none\n"
    assert shell("echo ${A-none}; B=theirs", "--user", "nobody") == "none\n"
    assert shell("echo $B", "--user", "nobody") == "theirs\n"
    with shared_box.fork() as child:
        assert shell("echo $A; A=child", box=child) == "mine\n"
    assert shell("echo $A") == "mine\n"


def test_state_that_another_user_has_planted_is_not_loaded(shell, shared_box):
    folder = "/dev/shm/dayfly-shells.1-77"
    shared_box.exec("mkdir", "-m", "777", folder, flags=["--user", "nobody"])
    assert "belongs to another user" in shell("true", "--user", "77", status=125)
    shared_box.exec("chown", "77", folder)
    shell("true", "--user", "77")


def test_a_mistake_is_named(shared_box):
    assert "a shell's name" in refusal("exec", "--shell", "../x", shared_box.id, "true")
    assert "in quotes" in refusal("exec", "--shell", "x", shared_box.id, "cd", "/")
    assert "waits for it" in refusal("exec", "-d", "--shell", "x", shared_box.id, "true")
    dayfly("exec", "--shell", "x", shared_box.id, "true")
