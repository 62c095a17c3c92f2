"""Stopped and ended sandboxes as files, with no machine: the samples, damage and the bounds."""

import json
import os
import shutil
import subprocess
import time
import uuid

import pytest

from manual import CHECKOUT

SAMPLE = CHECKOUT / "tests/samples/sandboxes-1"
STOPPED, ENDED = (f"5a391e00-0000-4000-8000-00000000000{number}" for number in (1, 2))
AS_ROOT = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
HOUR, DAY, SEGMENTS_MAX = 3600, 86400, 64


@pytest.fixture
def home(tmp_path, monkeypatch):
    if subprocess.run([*AS_ROOT, "true"]).returncode != 0:
        pytest.skip("it needs root, or user namespaces")
    made = shutil.copytree(SAMPLE, tmp_path / "home", copy_function=shutil.copyfile)
    monkeypatch.setenv("DAYFLY_HOME", str(made))
    return made


def dayfly(*arguments, status=0):
    done = subprocess.run([*AS_ROOT, "dayfly", *arguments], capture_output=True, text=True)
    assert done.returncode == status, done
    return done


def ended():
    return [one["id"] for one in json.loads(dayfly("ls", "--ended", "--json").stdout)]


def line(age, **changes):
    """The sample's record, as if it had been filed that many seconds ago."""
    record = json.loads((SAMPLE / "ended/latest").read_text())
    return "\n" + json.dumps(record | {"serial": time.time_ns() - age * 10**9} | changes)


def test_the_stopped_sample_is_listed_and_killed(home):
    (info,) = json.loads(dayfly("ls", "--json").stdout)
    expected = {"id": STOPPED, "state": "stopped", "labels": {"job": "42"}, "ttl_left_ms": None}
    expected |= {"cause": "the guest rebooted", "cold_boots": 2, "cpu_used_ms": 1500}
    assert expected.items() <= info.items()
    dayfly("kill", STOPPED[:8])
    (record,) = json.loads(dayfly("ls", "--ended", "--json").stdout)
    assert (record["cause"], record["received_bytes"]) == ("it was killed", 9000)
    assert not any((home / "persistent").iterdir())


def test_a_wake_names_a_missing_file_or_a_damaged_map_and_loses_nothing(home):
    folder = home / "persistent" / STOPPED
    (folder / "disk.0").write_bytes(bytes(1 << 20))
    assert f"{folder}/disk.1 is missing" in dayfly("wake", STOPPED, status=125).stderr
    (folder / "disk.1").write_bytes(b"pages")
    (folder / "map.1").write_bytes(b"no map")
    assert f"{folder}/disk.1: " in dayfly("wake", STOPPED, status=125).stderr
    assert (folder / "disk.1").read_bytes() == b"pages"


def test_a_stopped_sandbox_needs_its_manifest_but_not_its_record(home):
    folder = home / "persistent" / STOPPED
    record = (folder / "record.json").read_text()
    for damaged in ("\0" * 100, record.replace("1500", "-1")):
        (folder / "record.json").write_text(damaged)
        (info,) = json.loads(dayfly("ls", "--json").stdout)
        assert (info["state"], info["cold_boots"]) == ("stopped", 2)
        assert info["cause"] == "its host went down"
    (folder / "sandbox.json").write_text('{"version": 2}')
    assert "damaged" in dayfly("ls").stdout
    assert "version 2, newer than" in dayfly("wake", STOPPED, status=125).stderr
    dayfly("kill", STOPPED)
    assert not folder.exists() and ended() == [STOPPED]


def test_a_hibernation_that_was_half_removed_does_not_hide_the_disk(home):
    (home / "hibernated" / STOPPED).mkdir(parents=True)
    assert json.loads(dayfly("inspect", "--json", STOPPED).stdout)["state"] == "stopped"
    dayfly("kill", STOPPED)
    assert not [*home.glob("hibernated/*"), *home.glob("persistent/*")]


def test_the_ended_sample_is_shown_for_a_day(home):
    (home / "ended/latest").write_text(line(DAY - HOUR))
    logs = dayfly("logs", ENDED.upper())
    assert logs.stdout == "last words\n" and "its time to live ran out" in logs.stderr
    assert "it has ended: its time" in dayfly("exec", ENDED, "true", status=125).stderr

    (home / "ended/latest").write_text(line(DAY + 1))
    assert ended() == []
    assert "ended" not in dayfly("logs", ENDED, status=125).stderr


def test_a_torn_line_hides_no_other_and_a_label_is_not_an_id(home):
    other = str(uuid.UUID(int=7))
    (home / "ended/latest").write_text(line(9)[:50] + "\0\0" + line(5, labels={"id": other}))
    dayfly("kill", STOPPED)
    assert ended() == [ENDED, STOPPED]
    assert "ended" not in dayfly("inspect", other, status=125).stderr


def test_an_end_removes_the_segments_that_are_too_old_or_too_many(home):
    def write(name, age):
        (home / "ended" / name).write_text(line(age, id=str(uuid.uuid4())))
        os.utime(home / "ended" / name, (0, time.time() - age))

    write("0", DAY + 1)
    for number in range(1, SEGMENTS_MAX + 5):
        write(f"{number:020}", 2 * HOUR)
    write("latest", HOUR)
    dayfly("kill", STOPPED)
    names = sorted(path.name for path in (home / "ended").iterdir())
    assert (len(names), names[0]) == (SEGMENTS_MAX, f"{7:020}")
    assert len(ended()) == SEGMENTS_MAX and ended()[-1] == STOPPED
