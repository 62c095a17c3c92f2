"""What a sandbox has changed, and merging that into another."""

import json
import stat
import subprocess
from pathlib import Path

import pytest

from cli import Sandbox, dayfly, refusal
from manual import example, shell

pytestmark = pytest.mark.long

PLAY = Path(__file__).with_name("tree_play.py").read_bytes()


def diff(box, *arguments):
    return dayfly("diff", box.id, *arguments).stdout.decode().splitlines()


def play(box, *arguments):
    return json.loads(box.exec("python3", "-S", "-", *arguments, flags=["-i"], input=PLAY).stdout)


def changed(before, after):
    return {path for path in before | after if before.get(path) != after.get(path)}


def expected_merge(base, ours, theirs):
    """Returns the merged tree and the conflicts, from the trees' whole contents."""
    merged = ours | {path: theirs.get(path) for path in changed(base, theirs)}
    merged = {path: file for path, file in merged.items() if file}
    both = changed(base, ours) & changed(base, theirs) & changed(ours, theirs)

    def is_directory(tree, path):
        return path in tree and stat.S_ISDIR(tree[path][0])

    def orphans(one, other):
        gone = [path for path in base if is_directory(base, path) and not is_directory(other, path)]
        kept = changed(base, one) & one.keys() & changed(one, other)
        return {path for path in kept if any(path.startswith(f"{top}/") for top in gone)}

    return merged, both | orphans(ours, theirs) | orphans(theirs, ours)


def test_diff_and_merge_agree_with_the_trees_themselves(box):
    ours, outcomes = play(box, "start", 80), set()
    for seed in range(6):
        base = ours
        with box.fork() as child:
            theirs, ours = play(child, f"theirs {seed}", 16), play(box, f"ours {seed}", seed * 3)
            listed = json.loads(dayfly("diff", "--json", child.id, "t").stdout)
            assert {one["path"]: one["status"] for one in listed} == {
                path: "A" if path not in base else "M" if path in theirs else "D"
                for path in changed(base, theirs)
            }
            merged, conflicts = expected_merge(base, ours, theirs)
            done = dayfly("merge", "--json", child.id, box.id, "t", status=int(bool(conflicts)))
            assert sorted(json.loads(done.stdout)) == sorted(conflicts)
            ours, before = play(box), ours
            assert ours == (before if conflicts else merged)
            outcomes.add(bool(conflicts))
    assert outcomes == {False, True}
    assert ".dayfly" not in box.shell("ls -a /")


def test_a_diff_sees_the_whole_disk_and_nothing_else(box):
    assert diff(box) == []
    box.shell("mkdir d; echo old >d/file; touch /etc/motd.new /dev/shm/x \"$(printf 'a\\033b')\"")
    odd = r'A "/workspace/a\033b"'
    assert diff(box) == ["A /etc/motd.new", odd, "A /workspace/d", "A /workspace/d/file"]
    with box.fork() as child:
        child.shell("echo new >d/file; rm /etc/motd.new; mount -t tmpfs x /opt 2>&1; true")
        assert diff(child) == ["D /etc/motd.new", "M /workspace/d/file"]
        assert diff(child, "/etc/../etc/motd.new") == ["D /etc/motd.new"]
        (one,) = json.loads(dayfly("diff", "--json", child.id, "d/").stdout)
        assert one["after"] == {"type": "file", "mode": "0644", "size": 4, "uid": 0, "gid": 0}
        assert "there is no" in refusal("diff", child.id, "absent")
        assert "not on the sandbox's disk" in refusal("diff", child.id, "/dev/shm")


def test_a_write_through_an_old_mapping_is_seen(box):
    script = """
import mmap, signal
open("mapped", "wb").write(b"a" * 4096)
with open("mapped", "r+b") as file:
    memory = mmap.mmap(file.fileno(), 0)
memory[0] = 98
signal.signal(signal.SIGUSR1, lambda *_: memory.__setitem__(0, 99))
open("/dev/shm/ready", "w")
while True: signal.pause()"""
    pid = box.exec("python3", "-Sc", script, flags=["-d"]).stdout.decode().strip()
    box.shell("until [ -e /dev/shm/ready ]; do sleep 0.1; done")
    with box.fork() as child:
        assert diff(child, ".") == []
        child.shell(f"kill -USR1 {pid}; until grep -q c mapped; do sleep 0.1; done")
        assert diff(child, ".") == ["M /workspace/mapped"]


def test_the_origin_outlasts_flattening_and_a_hibernation_but_not_a_cold_create(box):
    box.shell("echo parent >inherited")
    with box.fork() as child:
        child.shell("echo child >own")
        for _ in range(10):
            point = dayfly("checkpoint", "create", child.id).stdout.decode().strip()
        dayfly("snapshot", "create", child.id, "diffed")
        child.shell("rm inherited")
        for verb in ("inspect", "hibernate", "wake"):
            dayfly(verb, child.id)
        assert diff(child, ".") == ["D /workspace/inherited", "A /workspace/own"]
        for since in (["--since", "diffed"], ["--checkpoint", point]):
            assert diff(child, ".", *since) == ["D /workspace/inherited"]
        dayfly("checkpoint", "rm", child.id, "origin")
        assert "no longer has" in refusal("diff", child.id)
    with Sandbox("--from", "diffed", "--env", "A=b") as copy:
        assert diff(copy) == []
    with Sandbox("--from", "diffed", "--cold") as cold:
        assert "booted from its disk" in refusal("diff", cold.id)
    dayfly("snapshot", "rm", "diffed")


def test_git_applies_a_patch(box, tmp_path):
    def listing(folder):
        return {
            path.relative_to(folder): (
                path.lstat().st_mode,
                path.readlink() if path.is_symlink() else path.read_bytes(),
            )
            for path in folder.rglob("*")
            if path.is_symlink() or path.is_file()
        }

    box.shell(
        "mkdir -p p/.git; cd p; seq 20 >edited; echo x | tee gone program turned >'a b'; "
        "ln -s edited link; : >empty"
    )
    dayfly("cp", f"{box.id}:p", tmp_path / "before")
    with box.fork() as child:
        child.shell(
            "cd p; sed -i s/7/seven/ edited; rm gone turned empty; chmod +x program; mkdir new; "
            "printf 'no end\\r\\n\\377' >new/\\\"é; echo y >'a b'; ln -sf program link; "
            "ln -s link turned; : >blank; printf '\\0' >binary; echo x >.git/index"
        )
        patch = dayfly("diff", "--patch", child.id, "p").stdout
        child.shell("rm p/binary p/.git/index")
        dayfly("cp", f"{child.id}:p", tmp_path / "after")
    assert b"# Left out, since it is not text: binary\n" in patch
    subprocess.run(["git", "apply"], input=patch, cwd=tmp_path / "before", check=True)
    assert listing(tmp_path / "before") == listing(tmp_path / "after")


def test_a_merge_keeps_links_and_holes_and_changes_nothing_without_room(box):
    with box.fork() as child:
        child.shell(
            "mkdir -p a/b; cd a/b; echo x >one; ln one two; truncate -s 1G hole; seq 99999 >big"
        )
        box.shell("fallocate -l 100G /fill; cat /dev/zero >/rest; true")
        assert "No space left" in refusal("merge", child.id, box.id, "a/b")
        assert box.shell("rm /fill /rest; ls -A") == ""
        dayfly("merge", child.id, box.id, "a/b")
        dayfly("merge", child.id, box.id)
    assert box.shell("cd a/b; stat -c '%h %s %b' one hole; tail -1 big") == (
        "2 2 8\n1 1073741824 0\n99999"
    )


def test_the_manual_keeps_a_winner(baked, tmp_path):
    printed = shell(example("docs/changes.md", "dayfly merge", {}), tmp_path)
    assert printed.splitlines() == ["A /workspace/answer", "42", "42"]


def test_json_tells_names_that_are_not_utf8_apart(box):
    box.shell(r"""touch "$(printf '\376')" "$(printf '\377')" """)
    listed = json.loads(dayfly("diff", "--json", box.id, ".").stdout)
    assert [one["path"] for one in listed] == ["/workspace/\U0010fefe", "/workspace/\U0010feff"]
