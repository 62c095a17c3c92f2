"""Both SDKs download archives that a hostile guest could make, from a scripted server."""

import io
import json
import os
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import dayfly
import pytest

from harness import CHECKOUT, TIMEOUT

SANDBOX = dict.fromkeys(dayfly.SandboxInfo.__annotations__) | {"id": "one", "usage": {}}
DOWNLOADS = {
    "python": [
        *(sys.executable, "-c"),
        "import sys; from dayfly import Sandbox;"
        "Sandbox.get('one').filesystem.download('t/.', sys.argv[1])",
    ],
    "typescript": [
        *("node", "--input-type=module", "-e"),
        f"import {{ Sandbox }} from '{CHECKOUT}/sdk/typescript/dist/index.js';"
        "await (await Sandbox.get('one')).filesystem.download('t/.', process.argv[1]);",
    ],
}


def archive_of(*entries):
    """An entry is "NAME/", "NAME", "NAME -> TARGET" or "NAME => HARD LINK'S TARGET"."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for entry in ("./", *entries):
            name, arrow, target = [*entry.split(), "", ""][:3]
            member = tarfile.TarInfo(name)
            kinds = {"->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE, "": tarfile.REGTYPE}
            member.type = tarfile.DIRTYPE if name.endswith("/") else kinds[arrow]
            member.linkname, member.mode = target, 0o6777
            archive.addfile(member)
    return data.getvalue()


@pytest.fixture(params=DOWNLOADS)
def download(request, tmp_path):
    """Downloads into a directory beside "outside", and checks that this is unchanged."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/canary").write_text("safe")
    (tmp_path / "top").mkdir()
    (tmp_path / "top/old-link").symlink_to("../outside")
    (tmp_path / "top/old-file-link").symlink_to("../outside/canary")
    answers = {
        "one": (200, json.dumps(SANDBOX).encode()),
        "fs": (409, b'{"error": "it is a directory", "code": "conflict"}'),
        "exists": (200, b'{"exists": true}'),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[urlsplit(self.path).path.rpartition("/")[2]]
            self.send_response_only(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def run(archive, local=tmp_path / "top"):
        answers["tree"] = 200, archive
        env = os.environ | {
            "DAYFLY_API_URL": f"http://127.0.0.1:{server.server_port}",
            "DAYFLY_API_KEY": "key",
            "PYTHONPATH": str(CHECKOUT / "sdk/python"),
        }
        command = [*DOWNLOADS[request.param], local]
        done = subprocess.run(
            command, env=env, umask=0o027, capture_output=True, text=True, timeout=TIMEOUT
        )
        assert sorted(os.listdir(tmp_path)) == ["outside", "top"]
        assert {path.name: path.read_text() for path in tmp_path.glob("outside/*")} == {
            "canary": "safe"
        }
        return done

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield run
        server.shutdown()


def test_what_stays_inside_is_made_under_the_umask(download, tmp_path):
    done = download(archive_of("./a/", "./a/file", "./a/up -> ../a/file", "./old-file-link"))
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "top/a/up").stat().st_mode == 0o100750
    assert not (tmp_path / "top/old-file-link").is_symlink()


@pytest.mark.parametrize(
    "entries",
    [
        ["../outside/canary"],
        ["./a/", "./a/../../outside/new"],
        ["{outside}/canary"],
        ["./link -> ../outside", "./link/canary"],
        ["./link -> ../outside", "./link/", "./link/canary"],
        ["./old-link/canary"],
        ["./old-link/", "./old-link/canary"],
        ["./twin => ../outside/canary"],
        [". -> ../outside"],
    ],
    ids=str,
)
def test_nothing_is_written_outside(download, tmp_path, entries):
    done = download(archive_of(*(one.format(outside=tmp_path / "outside") for one in entries)))
    assert done.returncode != 0 or "left out a link" in done.stderr
    assert any(cause in done.stderr for cause in ("the guest's archive", "link"))


def test_links_that_could_lead_out_are_left_out(download, tmp_path):
    strays = ["/etc", "..", "a/../..", "here/..", "old-link", "old-link/absent/below"]
    links = [f"./stray-{number} -> {target}" for number, target in enumerate(strays)]
    done = download(archive_of("./a/", "./here -> .", "./dangling -> absent", *links[::-1]))
    assert done.stderr.count("left out a link that could") == len(strays)
    assert done.returncode == 0
    kept = ["a", "dangling", "here", "old-file-link", "old-link"]
    assert sorted(os.listdir(tmp_path / "top")) == kept


def test_a_link_that_is_left_out_replaces_nothing_and_a_failure_leaves_none(download, tmp_path):
    (tmp_path / "top/mine").write_text("mine")
    links = ["./mine -> old-link/canary", "./first -> second/old-link", "./second -> ."]
    assert download(archive_of(*links, "./d/", "./d -> mine")).returncode != 0
    assert (tmp_path / "top/mine").read_text() == "mine"
    assert not (tmp_path / "top/first").is_symlink()


def test_a_destination_that_is_a_link_is_refused(download, tmp_path):
    assert "end it with a slash" in download(archive_of("./new"), tmp_path / "top/old-link").stderr


def test_a_damaged_archive_fails(download):
    assert download(b"text" * 1000).returncode != 0
    whole = archive_of("./one", "./two")
    assert download(whole).returncode == 0
    assert download(whole[:1024] + b"?" + whole[1025:]).returncode != 0
    endless = tarfile.TarInfo("endless")
    endless.size = -512
    assert download(whole[:512] + endless.tobuf(tarfile.GNU_FORMAT) + whole[512:]).returncode != 0
