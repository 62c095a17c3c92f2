"""The command line, as far as it gets without a guest."""

import json
import os
import re
import shlex
import subprocess

import pytest

FAILED = 125
VERBS = [
    *"run create exec cp ls inspect logs ttl pause resume kill port doctor".split(),
    *"fork hibernate wake screenshot browse serve".split(),
    *"shell ps attach signal cell ports".split(),
    *"diff merge restore".split(),
    "store prune",
    *(f"checkpoint {verb}" for verb in ("create", "ls", "rm")),
    *(f"fs {verb}" for verb in ("ls", "exists", "mkdir", "mv", "rm", "watch")),
    *(f"context {verb}" for verb in ("ls", "stop", "rm")),
    *(f"egress {verb}" for verb in ("set", "show", "log")),
    *(f"secret {verb}" for verb in ("set", "ls", "rm")),
    *(f"snapshot {verb}" for verb in ("create", "ls", "rm")),
    *(f"key {verb}" for verb in ("create", "update", "ls", "revoke")),
    *(f"template {verb}" for verb in ("build", "update", "bake", "ls", "rm")),
    *(f"snapshot {verb}" for verb in ("push", "pull", "export", "import")),
    *(f"template {verb}" for verb in ("push", "pull", "export", "import")),
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def dayfly(line, prefix=(), **options):
    command = [*prefix, "dayfly", *shlex.split(line)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(command, text=True, timeout=60, **(streams | options))


def dayfly_without_root(line):
    """Runs dayfly without privileges. Root becomes nobody in a user namespace with no uid map."""
    prefix = ["unshare", "--user"] if os.geteuid() == 0 else []
    if subprocess.run([*prefix, "true"]).returncode != 0:
        pytest.skip("user namespaces are forbidden here")
    return dayfly(line, prefix)


def test_the_version():
    assert re.fullmatch(r"dayfly \d+\.\d+\.\d+\n", dayfly("--version").stdout)


@pytest.mark.parametrize("line", ["--help", "-h", "help"])
def test_help_lists_every_verb(line):
    done = dayfly(line)
    listed = re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", done.stdout, re.MULTILINE)
    assert (done.returncode, sorted(listed)) == (0, sorted(VERBS))


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help_with_an_example(verb, home):
    done = dayfly(f"{verb} --help")
    assert (done.returncode, done.stderr, home.exists()) == (0, "", False)
    assert done.stdout.startswith(f"Usage: dayfly {verb} ")
    assert f"dayfly {verb}" in done.stdout.partition("\nExample:\n")[2]
    assert max(map(len, done.stdout.splitlines())) <= 100
    assert dayfly(f"{verb} -h").stdout == done.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "which command?"),
        ("fly", 'there is no command "fly"'),
        ("template", "which template command?"),
        ("template run", 'there is no command "template run"'),
        ("run", '"run" needs [--] CMD [ARG]...'),
        ("run --", '"run" needs [--] CMD [ARG]...'),
        ("run --colour true", '"run" has no option --colour'),
        ("run --timeout", "--timeout needs a value"),
        ("run --template= true", '--template takes a value, not ""'),
        ("run " + "-eA=b " * 257 + "true", '--env takes fewer repeats, not "A=b"'),
        ("exec -ix abc true", '"exec" has no option -x'),
        ("exec abc", '"exec" needs ID [--] CMD [ARG]...'),
        ("attach -i --no-follow abc 7", "--no-follow excludes -i"),
        ("attach abc seven", '"seven" is no process id'),
        ("signal abc 7 BOOM", 'there is no signal "BOOM"'),
        ("create --ttl 5 --persistent", "--ttl and --persistent exclude one another"),
        ("fork --ttl 5 --persistent abc", "--ttl and --persistent exclude one another"),
        ("fork --count 0 abc", '--count takes a whole number above zero, not "0"'),
        ("fork --count 257 abc", "--count takes at most 256"),
        ("snapshot", "which snapshot command?"),
        ("snapshot create abc", '"snapshot create" needs ID NAME'),
        ("create --json=yes", '--json takes no value, not "yes"'),
        ("create base", '"create" has no use for "base"'),
        ("ls --label job", 'the label "job" is not KEY=VALUE'),
        ("cp here there", "exactly one of SRC and DST must be ID:PATH"),
        ("cp ./a:b there", "exactly one of SRC and DST must be ID:PATH"),
        ("cp a:b c:d", "exactly one of SRC and DST must be ID:PATH"),
        ("ttl abc soon", '"soon" is neither "none" nor a time above zero, such as 30 or 2h'),
        ("inspect a b", '"inspect" has no use for "b"'),
        ("kill", '"kill" needs ID...'),
        ("screenshot http://a.test", "--output must name a .png or a .pdf file"),
        ("screenshot http://a.test -o a.jpg", "--output must name a .png or a .pdf file"),
        ("screenshot file:///etc/passwd -o a.png", "the URL must start with http:// or https://"),
        (
            "screenshot --width 16385 http://a.test -o a.png",
            "--width and --height may be up to 16384",
        ),
        ("'\x1b[2J'", 'there is no command "?[2J"'),
    ],
    ids=lambda value: value[:30],
)
def test_bad_arguments_are_named_before_anything_is_done(line, message, home):
    done = dayfly(line)
    assert (done.returncode, done.stdout, home.exists()) == (FAILED, "", False)
    assert re.fullmatch(
        rf'dayfly: {re.escape(message)}\nhint: see "dayfly .*--help"\n', done.stderr
    )


@pytest.mark.parametrize("time", ["0", "-1", "", ".", "1e3", "0x10", "inf", "nan", "1w", "9" * 20])
def test_a_bad_time_is_refused(time):
    assert "--timeout takes a time above zero" in dayfly(f"run --timeout={time} --help").stderr


@pytest.mark.parametrize("time", ["30", "1.5", ".5", "0.0001", "20ms", "3s", "10m", "2h", "365d"])
def test_a_good_time_is_taken(time):
    assert dayfly(f"run --timeout={time} --help").returncode == 0


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["job"], "is not KEY=VALUE"),
        (["=1"], "a label's key has 1 to 63"),
        (["a b=1"], 'and "._-/", but this one is "a b"'),
        (["k" * 64 + "=1"], "a label's key has 1 to 63"),
        (["a=line\nbreak"], "must be up to 255 bytes of plain text"),
        (["a=" + "v" * 256], "must be up to 255 bytes of plain text"),
        ([f"k{n}=" for n in range(33)], "at most 32 labels"),
        ([f"{n:063}={'v' * 255}" for n in range(32)], "need root"),
    ],
)
def test_labels_are_checked(labels, message):
    done = dayfly_without_root(shlex.join(["create", *(f"--label={label}" for label in labels)]))
    assert done.returncode == FAILED
    assert message in done.stderr


@pytest.mark.parametrize("line", ["run true", "create", "ls", "exec abc true", "kill abc"])
def test_anyone_but_root_is_told_to_use_sudo(line):
    done = dayfly_without_root(line)
    assert (done.returncode, done.stdout) == (FAILED, "")
    assert done.stderr.endswith("need root\nhint: run it with sudo\n")


@pytest.mark.parametrize("line", ["ls", "ls --ended", "template ls", "snapshot ls", "key ls"])
def test_a_listing_that_fails_prints_no_heading(line):
    if os.geteuid() == 0:
        assert re.fullmatch(r"(ID|NAME) .*\n", dayfly(line).stdout)
    done = dayfly_without_root(line)
    assert (done.returncode, done.stdout) == (FAILED, "")


@pytest.mark.parametrize("line", ["--help", "run --help", "--version"])
def test_output_that_is_lost_is_a_failure(line):
    with open("/dev/full", "w") as full:
        done = dayfly(line, stdout=full)
    assert (done.returncode, done.stderr) == (FAILED, "dayfly: cannot write the output\n")


def test_doctor_knows_whether_this_cpu_can_virtualize():
    with open("/proc/cpuinfo") as cpus:
        capable = re.search(r"^flags.* (vmx|svm)\b", cpus.read(), re.MULTILINE)
    done = dayfly("doctor --kvm --json")
    (finding,) = json.loads(done.stdout)
    if capable and os.access("/dev/kvm", os.R_OK | os.W_OK):
        assert (done.returncode, finding["verdict"]) == (0, "ok")
        return
    assert (done.returncode, finding["check"], finding["verdict"]) == (1, "kvm", "failed")
    assert re.search("cannot run stock Linux|cannot open /dev/kvm", finding["message"])
    assert dayfly("doctor --kvm").stdout == (
        f"failed   kvm: {finding['message']}\n         hint: {finding['hint']}\n"
    )
