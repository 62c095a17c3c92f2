"""Trees and the other file calls, through the service and the Python SDK."""

import asyncio
import io
import os
import subprocess
import tarfile

import dayfly
import pytest
from dayfly import AsyncClient, AsyncSandbox

from api import refusal

LONG = "n" * 200


def contents(top):
    """The mode, the time and the bytes or the target of all that is below `top`."""
    return {
        str(path.relative_to(top)): (
            os.readlink(path)
            if path.is_symlink()
            else (
                path.stat().st_mode,
                int(path.stat().st_mtime),
                path.is_dir() or path.read_bytes(),
            )
        )
        for path in top.rglob("*")
    }


@pytest.fixture
def project(tmp_path):
    top = tmp_path / "project"
    (top / f"{LONG}/é/empty").mkdir(parents=True)
    (top / f"{LONG}/{LONG}").write_bytes(os.urandom(300_000))
    (top / os.fsdecode(b"\xff")).write_text("odd")
    (top / "tool").write_text("#!/bin/sh\n")
    (top / "tool").chmod(0o750)
    (top / "twin").hardlink_to(top / "tool")
    (top / f"{LONG}/é/link").symlink_to(f"../{LONG}")
    for path in top.rglob("*"):
        os.utime(path, (86400, 86400), follow_symlinks=False)
    return top


def names(box, path):
    return sorted(entry.name for entry in box.filesystem.listdir(path))


def test_a_tree_goes_in_and_out_whole(box, project, tmp_path):
    box.filesystem.upload(project, "whole/copy", user="nobody")
    box.filesystem.download("whole/copy", tmp_path / "out/copy")
    assert contents(tmp_path / "out/copy") == contents(project)
    entries = box.filesystem.listdir("whole", recursive=True)
    assert {entry.owner for entry in entries} == {"nobody"}
    assert f"copy/{LONG}/é/link" in {entry.name for entry in entries}
    assert len(entries) == len(contents(project)) + 1


def test_the_destination_is_chosen_as_by_cp(box, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/file").write_text("text")
    files = box.filesystem
    files.upload(tmp_path / "src", "rules")
    files.upload(tmp_path / "src", "rules")
    files.upload(f"{tmp_path}/src/.", "rules/src")
    files.upload(tmp_path / "src/file", "rules/new/")
    assert (names(box, "rules"), names(box, "rules/src")) == (["file", "new", "src"], ["file"])

    out = tmp_path / "out"
    files.download("rules/src", f"{out}/")
    files.download("rules/src/.", out)
    files.download("rules/new/file", f"{out}/more/")
    assert sorted(contents(out)) == ["file", "more", "more/file", "src", "src/file"]
    with pytest.raises(dayfly.NotFoundError):
        files.download("rules/absent", out / "none")
    with pytest.raises(dayfly.InvalidRequestError, match="own modes"):
        files.upload(out, "rules", mode=0o600)


def test_a_download_leaves_out_links_that_lead_out(box, tmp_path):
    box.exec("mkdir links; cd links; ln -s /etc/passwd out; ln -s . in; mkfifo pipe")
    with pytest.warns(UserWarning, match="links/out"):
        box.filesystem.download("links", tmp_path)
    assert os.listdir(tmp_path / "links") == ["in"]


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_tar_makes_and_reads_the_archives(shared_box, project, tmp_path, format):
    pack = ["tar", f"--format={format}", "--hard-dereference", "-C", project, "-c", "."]
    where = {"path": format}
    shared_box.ok("PUT", "/fs/tree", params=where, content=subprocess.check_output(pack))
    (tmp_path / "out").mkdir()
    archive = shared_box.ok("GET", "/fs/tree", params=where)
    subprocess.run(["tar", "-C", tmp_path / "out", "-x"], input=archive, check=True)
    assert contents(tmp_path / "out") == contents(project)


def archive_of(*members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "/tmp"
            archive.addfile(member)
    return data.getvalue()


def test_entries_may_come_in_any_order(box, api):
    archive = archive_of(*((name, tarfile.REGTYPE) for name in ["a/b/one", "c", "./a//two"]))
    api.ok("PUT", f"/v1/sandboxes/{box.id}/fs/tree", params={"path": "order"}, content=archive)
    listed = sorted(entry.name for entry in box.filesystem.listdir("order", recursive=True))
    assert listed == ["a", "a/b", "a/b/one", "a/two", "c"]


@pytest.mark.parametrize(
    ("archive", "cause"),
    [
        (b"", "tar archive"),
        (b"text" * 1000, "tar archive"),
        (archive_of(("a", tarfile.REGTYPE), ("b", tarfile.REGTYPE))[:700], "tar archive"),
        (archive_of(("../escaped", tarfile.REGTYPE)), '".."'),
        (archive_of(("/tmp/escaped", tarfile.REGTYPE)), "absolute"),
        (archive_of(("twin", tarfile.LNKTYPE)), "--hard-dereference"),
        (archive_of(("link", tarfile.SYMTYPE), ("link/escaped", tarfile.REGTYPE)), "cannot write"),
    ],
    ids=["empty", "text", "cut", "parent", "absolute", "hard link", "through a link"],
)
def test_a_bad_archive_is_refused_with_its_cause(shared_box, archive, cause):
    answer = shared_box.request("PUT", "/fs/tree", params={"path": "bad"}, content=archive)
    assert refusal(answer) in ("invalid_request", "conflict") and cause in answer.json()["error"]
    assert shared_box.shell("find /tmp /workspace -name escaped") == ""


def test_mkdir_rename_exists_and_watch(box):
    files = box.filesystem
    files.mkdir("seen/inner")
    changes = files.watch("seen", recursive=True)
    assert next(changes) == dayfly.Change("started", ".", True)
    files.write("seen/inner/a", "text")
    files.rename("seen/inner/a", "seen/b é")
    assert (files.exists("seen/inner/a"), files.exists("seen/b é")) == (False, True)
    files.remove("seen", recursive=True)
    seen = [(change.kind, change.path) for change in changes]
    assert seen[:3] == [("created", "inner/a"), ("removed", "inner/a"), ("created", "b é")]
    assert seen[-1] == ("removed", ".")


def test_a_sandbox_that_is_gone_is_not_a_file_that_is_missing(client):
    gone = dayfly.Sandbox.create(client=client)
    gone.kill()
    with pytest.raises(dayfly.NotFoundError, match="sandbox"):
        gone.filesystem.exists("file")


def test_the_asyncio_class_copies_trees_too(service, box, project, tmp_path):
    async def copy():
        async with AsyncClient(service.url, service.key) as client:
            files = (await AsyncSandbox.get(box.id, client=client)).filesystem
            await files.upload(project, "async")
            await files.download("async", tmp_path / "out")

    asyncio.run(copy())
    assert contents(tmp_path / "out") == contents(project)
