"""A transfer that fails says why and publishes nothing, and a second try moves only the rest."""

import os
import shutil
import signal
import uuid
from collections import Counter
from pathlib import Path

import pytest
from bundle_file import index_key, packed, sha256
from homes import FAILED, TIMEOUT, chunks_in, contents, helper_of, noise, whole_chunks

from fault_proxy import CODES, CUT_BODY, HANG_UP, LOSE_ANSWER, Gate, after
from synthetic import MIB
from vmm_process import wait_until

# This is more chunks than a transfer can have in flight at once.
CHUNKS = 14


def once_each(fault):
    seen = set()

    def rule(request):
        if (request.method, request.path) not in seen:
            seen.add((request.method, request.path))
            return fault

    return rule


def has_ended(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def source(here):
    return here.snapshot("login", whole_chunks(CHUNKS, "login"))


@pytest.fixture
def url(here, source, bucket, proxy):
    """Pushes the source snapshot to the bucket and returns its URL there."""
    here.run("snapshot", "push", "login", bucket.url)
    proxy.chunks_asked()
    proxy.served.clear()
    return bucket.url + "login"


def assert_pulls(home, url, source):
    tally = home.tally("snapshot", "pull", url)
    assert contents(home.stored("snapshot", "login")) == contents(source)
    assert (home.published(), home.incoming()) == (["login"], [])
    return tally


@pytest.mark.parametrize("fault", [500, 503, 429, HANG_UP, LOSE_ANSWER, CUT_BODY])
def test_a_request_that_fails_once_is_made_again(here, there, bucket, proxy, fault):
    source = here.snapshot()
    proxy.rule = once_each(fault)
    here.run("snapshot", "push", "login", bucket.url)
    proxy.rule, proxy.asked = once_each(fault), []
    assert_pulls(there, bucket.url + "login", source)
    gets = Counter(request.path for request in proxy.asked if request.method == "GET")
    assert set(gets.values()) == {2}


@pytest.mark.parametrize(("status", "attempts"), [(503, 3), (403, 1)])
def test_it_gives_up_after_the_attempts_or_at_a_refusal(there, bucket, proxy, status, attempts):
    there.env["AWS_MAX_ATTEMPTS"] = "3"
    proxy.rule = lambda request: status
    error = there.refusal("snapshot", "pull", bucket.url + "login")
    assert f"the store answered {status} {CODES[status]}" in error
    assert len(proxy.asked) == attempts


def break_down(proxy, how):
    """Makes the store fail after six chunks. Returns the text that the error must contain."""
    if how == "gone":
        proxy.rule = after(6, lambda: proxy.go_away() or HANG_UP)
    else:
        proxy.rule = after(6, lambda: how)
    return f"the store answered {how}" if isinstance(how, int) else "cannot reach the store"


def mend(proxy):
    """Makes the store work again, and returns the paths of the chunks that it has transferred."""
    proxy.rule = lambda request: None
    if not proxy.server:
        proxy.come_back()
    proxy.chunks_asked()
    return {request.path for request in proxy.served if request.moves_chunk}


@pytest.mark.parametrize("how", ["gone", 500, 403])
def test_the_store_fails_in_mid_push(here, there, source, bucket, proxy, how):
    words = break_down(proxy, how)
    error = here.refusal("snapshot", "push", "login", bucket.url)
    assert f"cannot push to {bucket.url}login: {words}" in error
    moved = mend(proxy)
    assert moved
    assert "nothing of that name" in there.refusal("snapshot", "pull", bucket.url + "login")

    here.run("snapshot", "push", "login", bucket.url)
    assert moved.isdisjoint(proxy.chunks_asked())
    assert_pulls(there, bucket.url + "login", source)


def test_a_push_that_fails_leaves_what_the_url_had(here, there, source, url, proxy):
    here.snapshot("newer", whole_chunks(8, "newer"))
    break_down(proxy, 500)
    here.refusal("snapshot", "push", "newer", url)
    mend(proxy)
    assert_pulls(there, url, source)


@pytest.mark.parametrize("how", ["gone", 503, 403, CUT_BODY])
def test_the_store_fails_in_mid_pull(there, source, url, proxy, how):
    words = break_down(proxy, how)
    assert f"cannot pull {url}: {words}" in there.refusal("snapshot", "pull", url)
    assert there.published() == []
    first = [request.path for request in proxy.asked if request.moves_chunk]
    mend(proxy)

    tally = assert_pulls(there, url, source)
    second = proxy.chunks_asked()
    assert len(second) == tally["chunks_moved"]
    # When the store goes, it may take some of the six along.
    assert len(set(first) - set(second)) == tally["chunks_skipped"] >= (1 if how == "gone" else 6)


def test_a_template_stays_as_it_was_if_the_pull_of_a_newer_one_fails(here, there, bucket, proxy):
    source = here.template("mine", disk=whole_chunks(8, "new")).folder
    theirs = there.template("mine").folder
    before = contents(theirs)
    here.run("template", "push", "mine", bucket.url)
    break_down(proxy, 500)
    there.refusal("template", "pull", bucket.url + "mine")
    assert (there.published(), contents(theirs)) == (["mine"], before)
    mend(proxy)
    there.run("template", "pull", bucket.url + "mine")
    assert (there.published(), contents(theirs)) == (["mine"], contents(source))


@pytest.mark.parametrize("victim", ["dayfly", "its helper"])
def test_a_pull_that_is_killed_goes_on_where_it_was(there, source, url, proxy, victim):
    gate = Gate()
    proxy.rule = after(6, gate)
    pull = there.start("snapshot", "pull", url)
    # A worker asks for more only once it has written the last.
    wait_until(lambda: len(gate.held) == 8)
    helper = helper_of(pull)
    os.kill(pull.pid if victim == "dayfly" else helper, signal.SIGKILL)
    there.finish(pull, -signal.SIGKILL if victim == "dayfly" else FAILED)
    assert victim == "dayfly" or "ended before its work was done" in there.stderr
    wait_until(lambda: has_ended(helper))
    gate.opened.set()
    assert there.tally("snapshot", "ls") == []
    assert assert_pulls(there, url, source)["chunks_skipped"] == 6


def test_a_push_ends_with_the_command_that_is_killed(here, source, bucket, proxy):
    gate = Gate()
    proxy.rule = after(2, gate)
    push = here.start("snapshot", "push", "login", bucket.url)
    wait_until(lambda: gate.held)
    helper = helper_of(push)
    push.kill()
    wait_until(lambda: has_ended(helper))
    gate.opened.set()
    assert "login.dayfly" not in bucket.sizes()


def test_what_a_first_try_has_left_is_checked_before_it_is_used(there, source, url, proxy):
    break_down(proxy, 403)
    there.refusal("snapshot", "pull", url)
    mend(proxy)
    for path in there.incoming():
        with open(path, "r+b") as partial:
            if len(start := partial.read(2 * MIB)) > 100 and start.strip(b"\0"):
                partial.seek(len(start) - len(start.lstrip(b"\0")))
                partial.write(b"damage")
    assert assert_pulls(there, url, source)["chunks_skipped"] < 6


def test_what_was_left_over_a_day_ago_is_removed(here, there, folder):
    here.snapshot()
    here.run("snapshot", "push", "login", folder.url)
    (there.folder / "incoming").mkdir(parents=True, mode=0o700)
    old, recent = (there.folder / "incoming" / (digit * 64) for digit in "01")
    old.touch()
    recent.touch()
    os.utime(old, (1, 1))
    there.run("snapshot", "pull", folder.url + "login")
    assert there.incoming() == [recent]


@pytest.mark.parametrize("kind", ["snapshot", "template"])
def test_a_draft_that_a_power_cut_has_left_lends_no_file(here, there, folder, kind):
    source = here.snapshot()
    name, draft, file = {
        "snapshot": ("login", f"disks/{uuid.uuid4()}", "disk.0"),
        "template": ("of-login", "templates/.of-login.new", "root.ext4"),
    }[kind]
    there.run(kind, "import", stream=here.run(kind, "export", name))
    path = there.stored(kind, name).rename(there.folder / draft) / file
    # Its inode has reached the disk, and its data has not.
    before = path.stat()
    os.truncate(path, 0)
    os.truncate(path, before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    here.run("snapshot", "push", "login", folder.url)
    assert_pulls(there, folder.url + "login", source)


def is_waiting_for_a_lock(process):
    locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    return any(lock[1] == "->" and lock[5] == str(process.pid) for lock in locks)


@pytest.mark.parametrize("second_name", ["other", "login"])
def test_two_pulls_at_once_fetch_each_chunk_once(there, source, url, bucket, proxy, second_name):
    gate = Gate()
    proxy.rule = after(3, gate)
    first = there.start("snapshot", "pull", url)
    wait_until(lambda: gate.held)
    second = there.start("snapshot", "pull", url, "--name", second_name)
    wait_until(lambda: is_waiting_for_a_lock(second))
    gate.opened.set()

    errors = "".join(pull.communicate(timeout=TIMEOUT)[1].decode() for pull in (first, second))
    same = second_name == "login"
    assert sorted([first.returncode, second.returncode]) == [0, FAILED if same else 0], errors
    assert ("already" in errors) == same
    assert len(proxy.chunks_asked()) == len(chunks_in(bucket))
    assert (there.published(), there.incoming()) == (sorted({"login", second_name}), [])
    for name in there.published():
        assert contents(there.stored("snapshot", name)) == contents(source)


def test_pushes_at_once_of_the_same_chunks_all_arrive(here, there, source, folder):
    for push in [here.start("snapshot", "push", "login", folder.url) for _ in range(3)]:
        here.finish(push)
    assert_pulls(there, folder.url + "login", source)


def flip(body):
    return body[:-9] + bytes([body[-9] ^ 1]) + body[-8:]


DAMAGES = {
    "missing": None,
    "flipped": flip,
    "cut": lambda body: body[:-1],
    "empty": lambda body: b"",
    "another": lambda body: packed(b"another"),
    "huge": lambda body: body + bytes(3 * MIB),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("part", ["chunk", "index"])
def test_a_damaged_object_is_named_and_a_repair_mends_it(here, there, store, part, damage):
    data = noise(512, 1)
    source = here.snapshot("login", {0: data})
    here.run("snapshot", "push", "login", store.url)
    key = f".chunks/{sha256(data)}" if part == "chunk" else index_key(store, "login", "memory.1")
    if DAMAGES[damage]:
        store.put(key, DAMAGES[damage](store.get(key)))
    else:
        store.delete(key)

    error = there.refusal("snapshot", "pull", store.url + "login")
    assert f"{key}, a part of memory.1, is {'damaged' if DAMAGES[damage] else 'missing'}" in error
    assert "--repair" in error
    assert there.published() == []
    assert here.tally("snapshot", "push", "login", store.url)["chunks_moved"] == 0
    here.run("snapshot", "push", "login", store.url, "--repair")
    assert_pulls(there, store.url + "login", source)


def test_a_damaged_snapshot_is_not_sent(here, folder):
    with open(here.snapshot() / "memory.1", "r+b") as layer:
        layer.write(b"damage")
    assert "memory.1 is damaged" in here.refusal("snapshot", "push", "login", folder.url)
    assert "memory.1 is damaged" in here.refusal("snapshot", "export", "login")
    assert folder.sizes() == {}


def test_a_pull_that_cannot_fit_does_not_start(there, source, url, proxy, small_disk):
    small_disk(there.folder, 8)
    assert "needs 29 MiB of space" in there.refusal("snapshot", "pull", url)
    assert (there.published(), proxy.chunks_asked()) == ([], [])


def test_the_disk_fills_up_in_mid_pull(there, source, url, proxy, small_disk):
    small_disk(there.folder, 40)
    gate = Gate()
    proxy.rule = after(6, gate)
    pull = there.start("snapshot", "pull", url)
    wait_until(lambda: len(gate.held) == 8)
    (there.folder / "ballast").write_bytes(bytes(shutil.disk_usage(there.folder).free - 3 * MIB))
    gate.opened.set()
    there.finish(pull, FAILED)
    assert "cannot write memory.1: No space left on device" in there.stderr
    assert there.published() == []
    (there.folder / "ballast").unlink()
    assert assert_pulls(there, url, source)["chunks_skipped"] >= 6


def test_the_folder_fills_up_in_mid_push(here, there, folder, small_disk):
    source = here.snapshot("login", {0: noise(3 * 512, 1)})
    small_disk(folder.folder, 5)
    assert "No space left on device" in here.refusal("snapshot", "push", "login", folder.url)
    assert all(len(key) == len(".chunks/") + 64 for key in folder.sizes())
    small_disk(folder.folder, 8)
    assert here.tally("snapshot", "push", "login", folder.url)["chunks_skipped"] > 0
    assert_pulls(there, folder.url + "login", source)


def test_an_export_says_when_its_stream_takes_no_more(here):
    here.snapshot("login", {0: noise(100, 1)})
    with open("/dev/full", "wb") as full:
        here.finish(here.start("snapshot", "export", "login", stdout=full), FAILED)
    assert "cannot write the stream: No space left on device" in here.stderr
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        here.finish(here.start("snapshot", "export", "login", stdout=pipe), FAILED)
    assert "cannot write the stream: Broken pipe" in here.stderr


def test_a_stream_that_is_cut_anywhere_is_refused(here, there):
    source = here.snapshot()
    stream = here.run("snapshot", "export", "login")
    for length in [20, *range(len(stream) - 1, 20, -len(stream) // 12)]:
        assert "is cut short" in there.refusal("snapshot", "import", stream=stream[:length])
        assert there.published() == []
    there.run("snapshot", "import", stream=stream)
    assert contents(there.stored("snapshot", "login")) == contents(source)


def test_a_stream_with_a_flipped_bit_is_refused(here, there):
    data = noise(3, 1)
    here.snapshot("login", {0: data})
    stream = here.run("snapshot", "export", "login")
    end = stream.index(data[:32]) + 32
    error = there.refusal("snapshot", "import", stream=flip(stream[:end]) + stream[end:])
    assert "the stream is damaged in a part of memory.1" in error
    assert there.published() == []


@pytest.mark.parametrize("stream", [b"", b"DAYF", noise(1, 1)], ids=["empty", "short", "noise"])
def test_something_else_is_not_taken_for_a_stream(there, stream):
    assert "not one that Dayfly has exported" in there.refusal("snapshot", "import", stream=stream)
