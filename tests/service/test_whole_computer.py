"""A create's size and defaults, a listing's details, and a kill for memory, over HTTP."""

import os

import pytest
from dayfly import Client, Sandbox

from api import Api, refusal

MAKE_ENTRIES = r"""
mkdir kinds; cd kinds; mkfifo fifo; mkdir folder; touch empty; ln -s $'to\xff' link
chown 4242:7 empty; chown nobody folder
mkdir ../names; cd ../names
for name in $'\xff' $'\xfe' $'\xef\xbf\xbd' $'\xf4\x8f\xbb\xbf' 'a%41 +b'; do
    printf %s "$name" >"$name"
done
"""
NAMES = {b"\xff", b"\xfe", "\ufffd".encode(), "\U0010feff".encode(), b"a%41 +b"}


@pytest.fixture(scope="module")
def box(service):
    options = {"cpu": 2, "memory_mb": 160, "env": {"A": "b"}, "user": "games", "cwd": "/srv/app"}
    with (
        Client(service.url, service.key) as client,
        Sandbox.create(client=client, **options) as made,
    ):
        assert made.exec(MAKE_ENTRIES, user="root").exit_code == 0
        yield made


def test_a_create_gets_its_size_and_its_defaults(box):
    assert (box.info.cpu, box.info.memory_mb) == (2, 160)
    assert box.exec("echo $(nproc) $A $USER $PWD").stdout == "2 b games /srv/app\n"
    box.filesystem.write("new", "")
    assert box.filesystem.stat("/srv/app/new").owner == "games"


def test_the_keys_quotas_bound_the_size(service, api, box):
    with Api(service.new_key("sized", "--max-memory", "200M", "--max-storage", "1G")) as small:
        for fields in ({}, {"memory_mb": 256}, {"memory_mb": 160, "disk_mb": 2048}):
            assert refusal(small.try_create(**fields)) == "quota_exceeded"
        small.create(cpu=2, memory_mb=160).ok("DELETE")
    for fields in ({"cpu": 33}, {"memory_mb": 1}, {"user": "stranger"}, {"env": {"A": 1}}):
        assert refusal(api.try_create(**fields)) == "invalid_request"


def test_a_size_counts_as_storage_for_as_long_as_the_key_holds_on_to_it(service, box):
    with Api(service.new_key("holder", "--max-storage", "30M")) as holder:
        assert refusal(holder.try_create(memory_mb=192)) == "quota_exceeded"
        with holder.create():  # the control, of the template's own size
            service.restart()  # which measures the storage
            holder.create().ok("DELETE")

        sized = holder.create(cpu=2, memory_mb=160)
        service.run("sh", "-c", "mv $DAYFLY_HOME/templates/base/sizes $DAYFLY_HOME/dropped")
        service.restart()
        assert refusal(holder.try_create()) == "quota_exceeded"
        service.run("sh", "-c", "mv $DAYFLY_HOME/dropped $DAYFLY_HOME/templates/base/sizes")
        sized.ok("DELETE")
        holder.create().ok("DELETE")


def test_a_listing_has_types_owners_and_targets(box):
    entries = box.filesystem.listdir("kinds")
    assert {
        one.name: (one.type, one.owner, one.uid, one.gid, one.link_target) for one in entries
    } == {
        "fifo": ("fifo", "root", 0, 0, None),
        "folder": ("directory", "nobody", 65534, 0, None),
        "empty": ("file", "4242", 4242, 7, None),
        "link": ("symlink", "root", 0, 0, "to\U0010feff"),
    }
    assert box.filesystem.stat("/dev/null").type == "character_device"


def test_every_name_in_a_listing_can_be_used(box):
    paths = [f"names/{one.name}" for one in box.filesystem.listdir("names")]
    assert {box.filesystem.read(path) for path in paths} == NAMES
    assert box.filesystem.read(os.fsdecode(b"names/\xfe")) == b"\xfe"
    for path in paths:
        box.filesystem.write(path, "")
        box.filesystem.remove(path)
    assert box.filesystem.listdir("names") == []

    box.exec("mkdir $'names/\\xff'; touch $'names/\\xff/inside'", user="root")
    assert box.exec("ls", cwd="names/\U0010feff").stdout == "inside\n"


def test_a_kill_for_memory_is_reported(box):
    greedy = "from mmap import *; [mmap(-1, 1 << 24, MAP_PRIVATE | MAP_POPULATE) for _ in [0] * 12]"
    ends = [box.exec(command) for command in (["python3", "-c", greedy], "kill -9 $$")]
    assert [(one.exit_code, one.out_of_memory) for one in ends] == [(137, True), (137, False)]
