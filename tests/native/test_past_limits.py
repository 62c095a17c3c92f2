"""A file or a stream far past a limit is refused by that limit, in little memory and time."""

import json
import os
import struct
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import caps
import state_file
from bare import GIB, MIB, PROBE
from caps import NO_KVM, capped_fixture, crowded, nested  # noqa: F401
from layer_file import FOOTER, PAGE, RUN, seal
from mock_sandbox import DATA, DONE, END, MockSandbox, entry, frame
from synthetic import Template, write_image
from vmm_process import TIMEOUT, Fault, Snapshot

KIB, TIB = 1 << 10, 1 << 40
FAILED = 125
MEMORY = 16 * MIB
ID = "abcdef01-0000-4000-8000-000000000000"
TOO_DEEP = "nests deeper than 32 levels"
TOO_MANY = "more than 65536 values"


def huge(path):
    path.touch()
    os.truncate(path, TIB)


def endless(path):
    path.unlink(missing_ok=True)
    path.symlink_to("/dev/zero")


def holding(data):
    return lambda path: path.write_bytes(data)


def with_keys(**keys):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def padded_to(size):
    return lambda path: path.write_bytes(path.read_bytes().ljust(size))


def oversized(limit):
    """Returns the cases that apply to every file that is read whole. Each case is a function that
    changes the file, and the text expected in the error."""
    words = f"limit of {limit} bytes"
    return {
        "a byte more": (padded_to(limit + 1), words),
        "huge": (huge, words),
        "endless": (endless, words),
    }


def json_file(limit, key):
    return oversized(limit) | {
        "at the limit": (padded_to(limit), None),
        "deep": (holding(nested(60_000)), TOO_DEEP),
        "crowded": (holding(crowded(key, limit)), TOO_MANY),
    }


def cases(table):
    return pytest.mark.parametrize(("change", "words"), table.values(), ids=table)


DRIVE = {"drive_id": "d", "path_on_host": "image", "is_root_device": False, "is_read_only": True}
CONFIG = {
    "machine-config": {"vcpu_count": 1, "mem_size_mib": MEMORY // MIB},
    "boot-source": {"kernel_image_path": str(PROBE)},
}


def section(name, **fields):
    return with_keys(**{name: CONFIG[name] | fields})


CONFIGS = json_file(MIB, "drives") | {
    "at the limit": (padded_to(MIB), NO_KVM),
    "vcpus": (section("machine-config", vcpu_count=2**62), "from 1 to 32"),
    "memory": (section("machine-config", mem_size_mib=2**62), "from 1 to 1048576"),
    "command line": (section("boot-source", boot_args="x" * 1_000_000), "to 2047 bytes"),
    "devices": (with_keys(drives=[DRIVE] * 10_000), "at most 18"),
    "layers": (with_keys(drives=[DRIVE | {"layers": ["a"] * 60_000}]), "at most 64"),
}


@cases(CONFIGS)
def test_config_file(capped, tmp_path, change, words):
    path = tmp_path / "config"
    path.write_text(json.dumps(CONFIG))
    change(path)
    vmm = capped("--config-file", path)
    assert vmm.wait() == 1 and words in vmm.log, vmm.log


METADATA = json_file(MIB, "a") | {
    "deep": (holding(nested(25_000)), TOO_DEEP),
    "crowded": (holding(crowded("a", MIB)), "its limit is 51200"),
    "long": (with_keys(a="x" * 1_000_000), "its limit is 51200"),
    "as crowded as fits": (holding(crowded("a", 50 * KIB)), None),
}


@cases(METADATA)
def test_metadata_file(capped, tmp_path, change, words):
    path = tmp_path / "metadata"
    path.write_text('{"a": 1}')
    change(path)
    vmm = capped("--metadata", path)
    assert (vmm.wait() == 1 and words in vmm.log) if words else vmm.get("/mmds"), vmm.log


def described(text):
    return holding(state_file.build([("CONF", text)]))


def load(vmm, folder, change=None, **fields):
    """Returns the refusal of a state file that holds only a description."""
    snapshot = Snapshot(folder / "state", folder / "memory")
    described(json.dumps(CONFIG).encode())(snapshot.state)
    write_image(snapshot.memory, MEMORY, {})
    if change:
        change(snapshot.state)
    with pytest.raises(Fault) as caught:
        vmm.load(snapshot, **fields)
    assert vmm.state == "Not started"
    return str(caught.value)


STATES = {
    "a byte more": (padded_to(4 * MIB + 1), "limit of 4 MiB"),
    "huge": (huge, "limit of 4 MiB"),
    "deep": (described(nested(60_000)), TOO_DEEP),
    "crowded": (described(crowded("drives", MIB)), TOO_MANY),
    "description": (described(crowded("drives", 3 * MIB)), "its CONF record has the wrong size"),
    "description at the limit": (described(json.dumps(CONFIG).encode().ljust(MIB)), NO_KVM),
}


@cases(STATES)
def test_state_file(capped, tmp_path, change, words):
    assert words in load(capped(), tmp_path, change)


def footer(size, runs):
    """Returns a function that writes a sparse layer file whose length matches its footer."""

    def change(path):
        with open(path, "wb") as layer:
            layer.seek(size + runs * RUN.size)
            layer.write(FOOTER.pack(size, 0, runs, 1, b"DAYFLYLY"))

    return change


def sound_layer(path):
    with open(path, "wb") as layer:
        seal(layer, MEMORY, [])


LAYERS = {
    "a run more": (footer(MEMORY, 2**22 + 1), "at most 4194304 runs"),
    "runs": (footer(MEMORY, 2**32 - 1), "at most 4194304 runs"),
    "size": (footer(9 * TIB, 0), "8 TiB"),
    "sound": (sound_layer, NO_KVM),
}


@cases(LAYERS)
def test_layer(capped, tmp_path, change, words):
    change(tmp_path / "layer")
    assert words in load(capped(), tmp_path, mem_layers=[tmp_path / "layer"])


@pytest.fixture
def home(tmp_path, monkeypatch):
    if os.geteuid() != 0:
        pytest.skip("it needs root")
    monkeypatch.setenv("DAYFLY_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def check(arguments, words, stream=None):
    """Runs dayfly with no network. It must print `words`, or succeed if there are none. If there is
    a `stream`, stdin gets it and then endless zeros."""
    command = ["unshare", "--net", *caps.NO_RAISING, "dayfly", *arguments.split()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, preexec_fn=caps.impose, **pipes) as process:
        with suppress(BrokenPipeError):
            while stream:
                stream = stream[process.stdin.write(stream) :] or bytes(MIB)
        said = process.communicate(timeout=TIMEOUT)[1].decode()
    assert process.returncode == (FAILED if words else 0), said
    assert (words or "") in said


@pytest.fixture
def template(home):
    return Template(home, "mine", (1, 1), {}, {})


TEMPLATES = json_file(4 * MIB, "packages") | {
    "cpus": (with_keys(cpus=2**62), "from 1 to 32"),
    "disk": (with_keys(disk=2**62), "from 1 to 1048576"),
}


@pytest.mark.uninstrumented
@cases(TEMPLATES)
def test_manifest_of_a_template(template, change, words):
    change(template.folder / "template.json")
    check("template export mine", words)


SNAPSHOTS = json_file(5 * MIB, "memory") | {
    "layers": (with_keys(memory=["0" * 16] * 60_000), "at most 32"),
    "memory": (with_keys(memory_mib=2**62), "from 1 to 1048576"),
}


@cases(SNAPSHOTS)
def test_manifest_of_a_stored_snapshot(template, change, words):
    change(template.snapshot("saved", {}, {}) / "snapshot.json")
    check("snapshot export saved", words)


FILE = {"name": "state", "size": PAGE, "pages": 1, "index": "0" * 64}
BUNDLE = {"version": 1, "kind": "snapshot", "name": "bundle", "template": "mine", "files": [FILE]}
BUNDLES = {
    "huge": (huge, "at most 24 KiB"),
    "a byte more": (padded_to(24 * KIB + 1), "larger than 24 KiB"),
    "deep": (holding(nested(12_000)), TOO_DEEP),
    "files": (with_keys(files=[{}] * 6000), "at most 66"),
    "size": (with_keys(files=[FILE | {"size": 2**62}]), f"from 0 to {1025 * GIB}"),
}


@cases(BUNDLES)
def test_manifest_in_a_store(home, tmp_path, change, words):
    path = tmp_path / "store/bundle.dayfly"
    path.parent.mkdir()
    path.write_text(json.dumps(BUNDLE))
    change(path)
    check(f"snapshot pull file://{path.parent}/bundle", words)


def start(manifest, size=None):
    return struct.pack("<8sII", b"DAYFLYEX", 1, size or len(manifest)) + manifest


def index(packed, size=None):
    label = struct.pack("<III", 0, 2**32 - 1, size or len(packed))
    return start(json.dumps(BUNDLE).encode()) + label + packed


# A zstd frame of 64 KiB that holds 2 GiB of zeros.
BOMB = bytes.fromhex("28b52ffd0058" + "02001000" * (1 << 14) + "010000")
STREAMS = {
    "manifest": (start(b"", 2**32 - 1), "24 KiB"),
    "deep": (start(nested(12_000)), TOO_DEEP),
    "part": (index(b"", 2**32 - 1), "a part is too large: the limit is"),
    "bomb": (index(BOMB), "does not decompress into"),
}


@pytest.mark.parametrize(("stream", "words"), STREAMS.values(), ids=STREAMS)
def test_imported_stream(home, stream, words):
    check("snapshot import", words, stream)


RECIPES = oversized(64 * KIB) | {
    "cpus": (holding(b"cpus = " + b"9" * 60_000), "32"),
    "memory": (holding(b"memory = 99999999999G"), "1024G"),
    "disk": (holding(b"disk = 99999999999G"), "1024G"),
    # Its last line is reached, and nothing is built.
    "at the limit": (holding(b"cpus = 0".rjust(64 * KIB, b"\n")), "65529"),
}


@cases(RECIPES)
def test_recipe(home, change, words):
    path = Path("mine.recipe")
    path.write_text("cpus = 0\n")
    change(path)
    check(f"template build mine --recipe {path} --no-bake", words)


def rules(count, form):
    return holding("".join(form.format(*divmod(n, 256)) + "\n" for n in range(count)).encode())


NO_TEMPLATE = '"absent"'
RULE_LISTS = oversized(MIB) | {
    "names": (rules(60_000, "n{}-{}.test"), "at most 4096 rules"),
    "addresses": (rules(4096, "10.0.{}.{}"), "at most 256 address rules"),
    "one rule": (holding(b"a" * MIB), "too long"),
    # The list is taken, and nothing is started.
    "names at the limit": (rules(4096, "n{}-{}.test"), NO_TEMPLATE),
    "size at the limit": (padded_to(MIB), NO_TEMPLATE),
}


@cases(RULE_LISTS)
def test_rule_list(home, change, words):
    path = Path("rules")
    path.write_text("a.test\n")
    change(path)
    check(f"create --template absent --allow-file {path}", words)


FRAMES = {
    "at the limit": (frame(DATA, bytes(64 * KIB)), None),
    "a byte more": (frame(DATA, bytes(64 * KIB + 1)), "limit is 65536"),
    "huge": (frame(DATA, size=2**32 - 1), "limit is 65536"),
}


@pytest.mark.parametrize(("data", "words"), FRAMES.values(), ids=FRAMES)
def test_frame_from_an_agent(home, data, words):
    with MockSandbox(home, ID) as agent:
        agent.answer, agent.refrain = entry(b"file") + data + frame(END) + frame(DONE), b"\0"
        check(f"cp {ID}:/path copy", words)
