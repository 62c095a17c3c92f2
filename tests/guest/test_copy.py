"""dayfly cp, in both directions."""

import os
import resource
import stat
from pathlib import Path

import pytest

from cli import dayfly, refusal

ODD_NAMES = ["a b", "-rf", "a:b", "line\nbreak", "...", "\udcff\udcfe", "é*", "n" * 255]
MEMORY_LIMIT = 16 << 20


@pytest.fixture
def box(shared_box, tmp_path, monkeypatch):
    """The shared sandbox with its workspace emptied. The test runs in an empty host directory."""
    shared_box.shell("find . -mindepth 1 -delete")
    monkeypatch.chdir(tmp_path)
    return shared_box


def describe(root):
    def facts(path):
        info = path.lstat()
        read = {stat.S_IFLNK: os.readlink, stat.S_IFREG: Path.read_bytes}
        contents = read.get(stat.S_IFMT(info.st_mode), lambda _: None)(path)
        return info.st_mode, info.st_mtime_ns, contents

    return {path.relative_to(root): facts(path) for path in [root, *root.rglob("*")]}


def test_a_tree_comes_back_as_it_went(box):
    tree = Path("tree")
    (tree / "deep/empty").mkdir(parents=True)
    for name in ODD_NAMES:
        (tree / name).write_bytes(os.fsencode(name))
    for size, mode in [(0, 0o400), (65535, 0o755), (65536, 0o640), (65537, 0o666)]:
        (tree / f"deep/{size}").write_bytes(os.urandom(size))
        (tree / f"deep/{size}").chmod(mode)
    for name, target in [("relative", "deep/0"), ("dangling", "/absent"), ("loop", "loop")]:
        (tree / name).symlink_to(target)
    (tree / "deep").chmod(0o550)

    dayfly("cp", tree, f"{box.id}:there")
    assert box.shell("cd there; cat 'a b'; stat -c ' %a %s' deep/65535") == "a b 755 65535"
    dayfly("cp", "--all-links", f"{box.id[:8]}:/workspace/there", "back", umask=0)
    assert len(describe(tree)) == 18
    assert describe(Path("back")) == describe(tree)


PLACES = [
    ("from/file", "new", "new"),
    ("from/file", "old", "old/file"),
    ("from/file", "new/parents/", "new/parents/file"),
    ("from/file", "new/parents/name", "new/parents/name"),
    ("from", "new", "new/file"),
    ("from/", "old", "old/from/file"),
    ("from/.", "old", "old/file"),
]


@pytest.mark.parametrize(("source", "destination", "result"), PLACES)
def test_where_a_copy_lands(box, source, destination, result):
    box.shell("mkdir from old; printf guest >from/file")
    os.mkdir("from")
    os.mkdir("old")
    Path("from/file").write_text("host")
    dayfly("cp", source, f"{box.id}:{destination}")
    dayfly("cp", f"{box.id}:{source}", destination)
    assert (box.shell(f"cat {result}"), Path(result).read_text()) == ("host", "guest")


def test_set_id_bits_owners_and_special_files_stay_behind(box):
    box.shell("mkdir d; cd d; touch f; chown 7:7 f; chmod 6755 f; mkfifo p; mknod n c 1 3")
    dayfly("cp", f"{box.id}:d", "d")
    info = os.stat("d/f")
    assert (os.listdir("d"), info.st_mode & 0o7777, info.st_uid) == (["f"], 0o755, os.getuid())


def test_a_copy_out_plants_no_link_that_leads_outside_and_no_open_mode(box):
    box.shell("mkdir d; cd d; touch f; chmod 777 . f; ln -s f in; ln -s /etc/hostname out")
    said = dayfly("cp", f"{box.id}:d", "d", umask=0o027).stderr.decode()
    assert sorted(os.listdir("d")) == ["f", "in"] and "d/out -> /etc/hostname" in said
    assert [os.stat(path).st_mode & 0o777 for path in ("d", "d/f")] == [0o750] * 2


def test_a_file_is_replaced_and_not_rewritten(box):
    Path("file").write_text("new")
    box.shell("printf old >file; ln file held")
    dayfly("cp", "file", f"{box.id}:")
    assert box.shell("cat file held") == "newold"
    os.link("file", "held")
    dayfly("cp", f"{box.id}:held", "file")
    assert (Path("file").read_text(), Path("held").read_text()) == ("old", "new")


def test_a_copy_keeps_the_owner_and_writes_a_single_file_through_a_link(box):
    os.mkdir("tree")
    Path("tree/file").write_text("new")
    os.chmod("tree/file", 0o640)
    box.shell("mkdir tree; touch tree/file real; chown 7:8 tree/file real; ln -s real link")
    dayfly("cp", "tree", f"{box.id}:")
    dayfly("cp", "tree/file", f"{box.id}:link")
    facts = box.shell("stat -c '%a %u:%g %s' tree/file real; readlink link")
    assert facts.splitlines() == ["640 7:8 3", "640 7:8 3", "real"]


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(box):
    box.shell("printf old >file; fallocate -l $(($(df --output=avail -k . | tail -1) - 1024))K hog")
    Path("file").write_bytes(bytes(8 << 20))
    message = refusal("cp", "file", f"{box.id}:file")
    assert message == "dayfly: cannot write /workspace/file: No space left on device\n"
    assert box.shell("rm hog; sync; ls -A; cat file").split() == ["file", "old"]


@pytest.mark.slow
def test_a_file_larger_than_the_callers_memory(box):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))

    data = os.urandom(1_000_003) * 24
    assert len(data) > MEMORY_LIMIT
    Path("big").write_bytes(data)
    dayfly("cp", "big", f"{box.id}:big", preexec_fn=limit)
    dayfly("cp", f"{box.id}:big", "back", preexec_fn=limit)
    same = Path("back").read_bytes() == data
    assert same


def test_links_from_an_earlier_copy_lead_nowhere(box, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "canary").write_text("safe")
    before = describe(outside)
    box.shell(f"mkdir d; ln -s {outside} d/folder; ln -s {outside}/canary d/file")
    dayfly("cp", "--all-links", f"{box.id}:d", "d")
    assert Path("d/folder/canary").read_text() == "safe"

    box.shell("cd d; rm folder file; mkdir folder; printf guest | tee file >folder/canary")
    assert "Not a directory" in refusal("cp", f"{box.id}:d/folder", "d")
    assert "it is a symbolic link" in refusal("cp", f"{box.id}:d/folder/.", "d/folder")
    assert "it is a symbolic link" in refusal("cp", f"{box.id}:d/file", "d/file")
    dayfly("cp", f"{box.id}:d/file", "d")
    assert "Not a directory" in refusal("cp", f"{box.id}:d/.", "d")
    assert (Path("d/file").read_text(), describe(outside)) == ("guest", before)

    dayfly("cp", f"{box.id}:d/file", "d/folder/")
    assert (outside / "file").read_text() == "guest"


@pytest.mark.parametrize(
    ("source", "destination", "message"),
    [
        ("absent", "ID:new", "cannot read absent: No such file or directory"),
        ("ID:/absent", "new", "cannot read /absent: No such file or directory"),
        ("ID:/dev/zero", "new", "/dev/zero is neither a file nor a directory"),
        ("file", "ID:/dev/null", "cannot replace /dev/null: it is not a file"),
        ("file", "ID:/etc/passwd/new", "cannot open the directory /etc/passwd: Not a directory"),
        (".", "ID:/etc/passwd", "cannot write /etc/passwd: Not a directory"),
        ("ID:/etc/apt", "file", "cannot write file: Not a directory"),
        ("ID:/etc/passwd", "", "the destination is empty or too long"),
    ],
)
def test_a_failure_is_named_and_writes_nothing(box, source, destination, message):
    Path("file").touch()
    operands = (operand.replace("ID", box.id) for operand in (source, destination))
    assert refusal("cp", *operands) == f"dayfly: {message}\n"
    assert (os.listdir(), box.shell("ls -A")) == (["file"], "")


def test_a_relative_path_follows_a_workspace_that_was_made_anew(box):
    Path("file").write_text("text")
    box.shell("cd /; rm -r /workspace; mkdir /workspace")
    dayfly("cp", "file", f"{box.id}:file")
    assert box.shell("cat /workspace/file") == "text"
