"""The same operations through the command line and through the service."""

import json
from contextlib import contextmanager

from dayfly import DayflyError, Sandbox

from cli import TIMEOUT, dayfly


class Failed(Exception):
    pass


class CommandLine:
    def __init__(self, folder):
        self.file = folder / "file"

    def call(self, *arguments, **options):
        done = dayfly(*arguments, status=None, **options)
        if done.returncode != 0:
            raise Failed(f"{arguments[0]} exits with {done.returncode}: {done.stderr.decode()}")
        return done.stdout.decode().strip()

    def create(self, template):
        return self.call("create", "--template", template, "--persistent")

    def restore(self, snapshot):
        return self.call("create", "--from", snapshot, "--persistent")

    def shell(self, id, script, stdin=b""):
        return self.call("exec", "-i", id, "--", "sh", "-ec", script, input=stdin)

    def put(self, id, path, data):
        self.file.write_bytes(data)
        self.call("cp", self.file, f"{id}:{path}")

    def get(self, id, path):
        self.call("cp", f"{id}:{path}", self.file)
        return self.file.read_bytes()

    def fork(self, id):
        return self.call("fork", "--persistent", id)

    def snapshot(self, id, name):
        self.call("snapshot", "create", id, name)

    def snapshots(self):
        return {one["name"] for one in json.loads(self.call("snapshot", "ls", "--json"))}

    def remove(self, snapshot):
        self.call("snapshot", "rm", snapshot)

    def hibernate(self, id):
        self.call("hibernate", id)

    def wake(self, id):
        self.call("wake", id)

    def allow(self, id, name):
        self.call("egress", "set", id, "--allow", name)

    def allowed(self, id):
        return json.loads(self.call("egress", "show", "--json", id))["allow"]

    def denied(self, id):
        events = map(json.loads, self.call("egress", "log", "--json", id).splitlines())
        return [one.get("name") for one in events if one.get("verdict") == "denied"]

    def kill(self, id):
        self.call("kill", id)


class Service:
    def __init__(self, client):
        self.client, self.boxes = client, {}
        client._transport.http.timeout = TIMEOUT

    @contextmanager
    def calling(self, id=None):
        try:
            if id and id not in self.boxes:
                self.boxes[id] = Sandbox.get(id, client=self.client)
            yield self.boxes.get(id)
        except DayflyError as error:
            raise Failed(f"{type(error).__name__}: {error}") from error

    def create(self, template):
        with self.calling():
            return Sandbox.create(template=template, persistent=True, client=self.client).id

    def restore(self, snapshot):
        with self.calling():
            return Sandbox.create(from_snapshot=snapshot, persistent=True, client=self.client).id

    def shell(self, id, script, stdin=b""):
        with self.calling(id) as box:
            result = box.exec(["sh", "-ec", script], stdin=stdin)
        if result.exit_code != 0:
            raise Failed(f"exec exits with {result.exit_code}: {result.stderr}")
        return result.stdout.strip()

    def put(self, id, path, data):
        with self.calling(id) as box:
            box.filesystem.write(path, data)

    def get(self, id, path):
        with self.calling(id) as box:
            return box.filesystem.read(path)

    def fork(self, id):
        with self.calling(id) as box:
            return box.fork(persistent=True).id

    def snapshot(self, id, name):
        with self.calling(id) as box:
            box.snapshot(name)

    def snapshots(self):
        with self.calling():
            return {one.id for one in self.client.snapshots()}

    def remove(self, snapshot):
        with self.calling():
            self.client.remove_snapshot(snapshot)

    def hibernate(self, id):
        with self.calling(id) as box:
            box.hibernate()

    def wake(self, id):
        with self.calling(id) as box:
            box.wake()

    def allow(self, id, name):
        with self.calling(id) as box:
            box.set_egress(allow=[name])

    def allowed(self, id):
        with self.calling(id) as box:
            return list(box.egress().allow)

    def denied(self, id):
        with self.calling(id) as box:
            return [one.name for one in box.egress_log() if one.denied]

    def kill(self, id):
        with self.calling(id) as box:
            box.kill()
