"""Files, their signed URLs, and watching."""

import gzip
import io
import random

import httpx
import pytest

from e2b import (
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotFoundException,
    Sandbox,
    SandboxException,
)
from harness import TIMEOUT
from raw import guest

DATA = random.Random(1).randbytes(300_000) + b"\r\n--"


@pytest.mark.parametrize("options", [{}, {"gzip": True}, {"use_octet_stream": True}], ids=str)
def test_a_file_comes_back_whole(box, options):
    for data in (b"", DATA):
        assert box.files.write("a/b", data, **options).path == "/home/user/a/b"
        assert box.files.read("~/a/../a/b", format="bytes") == data
    box.files.write("a/b", io.BytesIO(DATA[::-1]), **options)
    assert b"".join(box.files.read("/home/user/a/b", format="stream")) == DATA[::-1]


def test_several_files_keep_their_names(box):
    names = ["plain", "a b; c=d", 'quote"d', "back\\slash", "é", "deep/er"]
    written = box.files.write_files([{"path": f"many/{name}", "data": name} for name in names])
    assert [one.path for one in written] == [f"/home/user/many/{name}" for name in names]
    assert [box.files.read(one.path) for one in written] == names
    assert len(box.files.list("many")) == len(names)
    assert [one.name for one in box.files.list("many", depth=2)][2:4] == ["deep", "er"]


def test_entries(box):
    assert box.files.make_dir("dir") and not box.files.make_dir("dir")
    box.files.write("dir/file", "four")
    box.commands.run("ln -s file dir/link; ln -s . dir/self; ln -s none dir/dangling")
    dangling, file, link, own = box.files.list("dir")
    assert (file.size, file.mode, file.permissions) == (4, 0o644, "-rw-r--r--")
    assert (file.owner, file.group, file.type) == ("user", "user", FileType.FILE)
    assert (link.symlink_target, link.symlink_target_type) == (file.path, FileType.FILE)
    assert (own.symlink_target, own.symlink_target_type) == ("/home/user/dir", FileType.DIR)
    assert (dangling.symlink_target, dangling.symlink_target_type) == ("none", None)
    assert box.files.get_info("dir/link") == link

    with pytest.raises(SandboxException, match="file"):
        box.files.make_dir("dir/file")
    assert box.files.rename("dir/file", "moved/to/here").path == "/home/user/moved/to/here"
    with pytest.raises(FileNotFoundException):
        box.files.rename("dir/file", "never/made")
    with pytest.raises(InvalidArgumentException):
        box.files.remove("")
    box.files.remove("dir")
    box.files.remove("dir")
    assert not box.files.exists("dir") and not box.files.exists("never")
    with pytest.raises(FileNotFoundException):
        box.files.read("dir/file")


def test_a_user_has_its_own_home(box):
    assert box.files.write("note", "x", user="root").path == "/root/note"
    assert box.files.get_info("/root/note").owner == "root"
    with pytest.raises(InvalidArgumentException, match="nobody2"):
        box.files.exists("note", user="nobody2")


def test_metadata_is_replaced_with_the_file(box):
    box.files.write("tagged", "x", metadata={"Author": "a=b c"})
    box.commands.run("""python -c 'import os; os.setxattr("tagged", "user.other", b"kept")'""")
    assert box.files.get_info("tagged").metadata == {"author": "a=b c"}
    box.files.write("tagged", "y")
    assert box.files.get_info("tagged").metadata is None
    assert (
        "user.other"
        in box.commands.run("python -c 'import os; print(os.listxattr(\"tagged\"))'").stdout
    )


def test_a_broken_upload_leaves_the_file_alone(box):
    box.files.write("whole", "before")
    head = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
    for content, headers in (
        (gzip.compress(DATA)[:-9], {"Content-Encoding": "gzip"}),
        (head + DATA, {"Content-Type": "multipart/form-data; boundary=b"}),
    ):
        answer = guest("POST", "/files?path=whole", box, content=content, headers=headers)
        assert (answer.status_code, answer.json()["code"]) == (400, 400)
    assert box.files.read("whole") == "before"


def test_a_signed_url_opens_one_file_for_one_action(box):
    def get(url):
        return httpx.get(url, timeout=TIMEOUT)

    with Sandbox.create() as other:
        other.files.write("shared", "the other's")
        upload = box.upload_url("shared", use_signature_expiration=600)
        assert httpx.post(upload, files={"file": b"ours"}, timeout=TIMEOUT).is_success
        download, gone = box.download_url("shared"), other.download_url("shared", "user", 600)
        assert (get(download).text, get(gone).text) == ("ours", "the other's")

    expired = box.download_url("shared", use_signature_expiration=-10)
    renewed = expired.rpartition("=")[0] + "=9999999999"
    for url in (upload, gone, expired, renewed, download.replace("shared", ".bashrc")):
        assert get(url).status_code == 401, url
    assert get(download + "&username=root").status_code == 401
    assert httpx.post(download, content=b"theirs", timeout=TIMEOUT).status_code == 401


def test_a_watcher_is_polled_and_outlasts_a_pause(box):
    def polled():
        return [(one.type.value, one.name) for one in watcher.get_new_events()]

    box.files.make_dir("watched/old")
    watcher = box.files.watch_dir("watched", recursive=True)
    box.files.write("watched/old/file", "first")
    assert polled() == [("create", "old/file"), ("write", "old/file")]
    box.files.write("watched/old/file", "second")
    box.pause()
    box.connect().commands.run("cd watched; mv old/file moved; rm moved")
    assert polled() == [
        ("write", "old/file"),
        ("rename", "old/file"),
        ("create", "moved"),
        ("remove", "moved"),
    ]
    assert polled() == []
    watcher.stop()
    with pytest.raises(NotFoundException):
        watcher.stop()
    with pytest.raises(FileNotFoundException):
        box.files.watch_dir("missing")
