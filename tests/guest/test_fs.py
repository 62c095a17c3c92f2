"""The verbs that look into a guest: fs, ports, and logs that are followed."""

import json
from contextlib import contextmanager

from cli import dayfly, refusal, start


def fs(verb, box, *words, **options):
    return dayfly("fs", verb, box.id, *words, **options).stdout.decode()


@contextmanager
def watching(box, *words):
    """Yields the watcher, and a function that returns the changes that a script makes in "w"."""
    box.shell("rm -rf w; mkdir -p w/old/deep")
    with start("fs", "watch", box.id, "w", *words) as watcher:

        def changes(script):
            box.shell(f"cd w; {script}; mkdir mark; rmdir mark")
            lines = (" ".join(line.decode().split()) for line in watcher.stdout)
            seen = [*iter(lambda: next(lines), "removed mark/")]
            return [line for line in dict.fromkeys(seen) if line != "created mark/"]

        assert watcher.stdout.readline() == b"started   ./\n"
        yield watcher, changes
        watcher.kill()


def test_directories_are_made_renamed_listed_and_removed(shared_box):
    fs("mkdir", shared_box, "top/a/b", "--user", "nobody")
    fs("mkdir", shared_box, "top/a")
    shared_box.shell("echo 1 >top/a/b/file; ln -s /usr top/link; touch 'top/odd\033[0m'")
    fs("mv", shared_box, "top/a", "top/c")
    entries = json.loads(fs("ls", shared_box, "top", "-r", "--json"))
    assert {one["name"]: (one["type"], one["owner"]) for one in entries} == {
        "c": ("directory", "nobody"),
        "c/b": ("directory", "nobody"),
        "c/b/file": ("file", "root"),
        "link": ("symlink", "root"),
        "odd\033[0m": ("file", "root"),
    }
    shown = fs("ls", shared_box, "top")
    assert " c/\n" in shown and " link -> /usr\n" in shown and "\033" not in shown

    for path, status in {"top/c/b/file": 0, "top/a": 1, "top/c/b/file/below": 1}.items():
        fs("exists", shared_box, path, status=status)
    assert "file" in refusal("fs", "mkdir", shared_box.id, "top/c/b/file")
    assert "No such file" in refusal("fs", "mv", shared_box.id, "top/a", "top/d")
    assert "not empty" in refusal("fs", "rm", shared_box.id, "top")
    fs("rm", shared_box, "top", "-r")
    fs("exists", shared_box, "top", status=1)


def test_a_watch_reports_one_directory_until_it_is_gone(shared_box, tmp_path):
    with watching(shared_box) as (watcher, changes):
        assert changes("echo 1 >a; mv a b; touch old/unseen; rm b") == [
            *("created a", "modified a", "removed a", "created b", "removed b")
        ]
        (tmp_path / "copied").write_text("text")
        for _ in range(2):
            dayfly("cp", tmp_path / "copied", f"{shared_box.id}:w")
        assert changes("true") == ["created copied"]
        shared_box.shell("mv w elsewhere")
        assert (watcher.stdout.read(), watcher.wait()) == (b"removed   ./\n", 0)
    assert "No such file" in refusal("fs", "watch", shared_box.id, "absent")


def test_a_watch_ends_even_if_a_process_is_in_the_removed_directory(shared_box):
    with watching(shared_box) as (watcher, _):
        shared_box.shell("cd w; rm -r old; sleep 999 >/dev/null 2>&1 &")
        shared_box.shell("rmdir w; mkdir w")
        assert watcher.stdout.read().endswith(b"removed   ./\n")


def test_a_recursive_watch_follows_new_and_moved_directories(shared_box):
    with watching(shared_box, "-r") as (_, changes):
        assert changes(": >old/deep/a") == ["created old/deep/a"]
        assert changes("mkdir -p ../made/sub; : >../made/sub/b; mv ../made new") == [
            *("created new/", "created new/sub/", "created new/sub/b")
        ]
        assert changes("mv new old/moved")[:2] == ["removed new/", "created old/moved/"]
        assert changes("rm old/moved/sub/b") == ["removed old/moved/sub/b"]
        assert changes("mv old ../gone; rm -r ../gone") == ["removed old/"]


def test_a_watch_says_when_it_has_lost_changes(box):
    box.shell("echo 2 >/proc/sys/fs/inotify/max_queued_events")
    with watching(box, "-r") as (watcher, _):
        # The agent's threads outrank every command, unless that has a real-time priority.
        box.shell("chrt -f 1 sh -c 'cd w; : >a; : >b; : >c; : >d; : >e'")
        assert b"overflow  ./\n" in iter(watcher.stdout.readline, b"")


def test_the_ports_are_listed_and_waited_for(box):
    assert json.loads(dayfly("ports", "--json", box.id).stdout) == []
    assert "nothing listens on port 81" in refusal("ports", "--wait", 81, "--timeout", 0.1, box.id)
    serve = (
        "from socket import *; import signal;"
        "held = create_server(('::1', 82), family=AF_INET6), create_server(('', 81));"
        "signal.pause()"
    )
    box.exec("python3", "-c", serve, flags=["-d"])
    assert json.loads(dayfly("ports", "--wait", 81, "--json", box.id).stdout) == [
        {"port": 81, "address": "0.0.0.0"},
        {"port": 82, "address": "::1"},
    ]


def test_the_log_is_followed_until_the_sandbox_ends(box):
    box.shell("echo earlier >/dev/console")
    with start("logs", "--follow", box.id) as follower:
        lines = iter(follower.stdout.readline, b"")
        assert b"earlier\n" in lines
        box.shell(r"printf 'later\033\n' >/dev/console")
        assert b"later?\n" in lines
        dayfly("kill", box.id)
        assert follower.wait() == 0
