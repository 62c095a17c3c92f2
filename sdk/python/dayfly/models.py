"""Defines the values that calls return. They follow the schemas of the OpenAPI file."""

from __future__ import annotations

import json
from base64 import b64decode
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

M = TypeVar("M", bound="Model")
C = TypeVar("C", bound="CellEnd")


def _exact(text: str, base64: str | None) -> bytes:
    return text.encode() if base64 is None else b64decode(base64)


@dataclass(frozen=True)
class Model:
    @classmethod
    def from_json(cls: type[M], body: dict[str, Any]) -> M:
        """Builds the model from JSON. It ignores unknown fields, which a newer service may send."""
        known = {one.name for one in fields(cls)}
        return cls(**{name: value for name, value in body.items() if name in known})


@dataclass(frozen=True)
class Usage(Model):
    cpu_ms: int = 0
    memory_bytes: int = 0
    shared_memory_bytes: int = 0
    disk_bytes: int = 0
    peak_memory_bytes: int = 0
    sent_bytes: int = 0
    received_bytes: int = 0


@dataclass(frozen=True)
class SignedPreviews(Model):
    """The values that `preview_url` needs, besides the API key, to sign a URL."""

    url: str
    generations: dict[str, int]


@dataclass(frozen=True)
class SandboxInfo(Model):
    id: str
    template: str
    status: Literal[
        "running", "paused", "disk_full", "hibernated", "stopped", "ended", "unreachable", "lost"
    ]
    cpu: int
    memory_mb: int
    disk_mb: int
    created_at: str
    metadata: dict[str, str]
    persistent: bool
    ttl_seconds: int | None
    usage: Usage
    preview_url: str | None
    node: str | None = None
    cold_boots: int = 0
    """How many times the sandbox has been booted from its disk, and so has lost its processes."""
    ended_at: str | None = None
    cause: str | None = None
    """Why the sandbox was last hibernated or stopped, or why it ended."""
    console: str | None = None
    """The console's last lines. Only the record of a sandbox that has ended has them."""
    signed_previews: SignedPreviews | None = None
    key: str | None = None
    """The id of the API key that owns the sandbox."""
    parent_id: str | None = None
    """The sandbox that this one is a fork of."""
    tree_id: str | None = None
    """An id that all children of that one fork share."""
    snapshot_id: str | None = None
    """The snapshot that this sandbox was created from."""

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> SandboxInfo:
        parts: dict[str, Model] = {"usage": Usage.from_json(body["usage"])}
        if body.get("signed_previews"):
            parts["signed_previews"] = SignedPreviews.from_json(body["signed_previews"])
        return super().from_json(body | parts)


@dataclass(frozen=True)
class Output:
    """A chunk of a command's output.

    `data` holds the exact bytes. In `text`, those that are not valid UTF-8 become U+FFFD.
    """

    stream: Literal["stdout", "stderr"]
    text: str
    data: bytes

    @classmethod
    def from_event(cls, stream: Literal["stdout", "stderr"], body: dict[str, Any]) -> Output:
        return cls(stream, body["chunk"], _exact(body["chunk"], body.get("base64")))


@dataclass(frozen=True)
class Exit(Model):
    """Says how a command ended. For a detached command, it gives the `pid` instead."""

    exit_code: int
    duration_ms: int
    timed_out: bool
    pid: int | None = None
    out_of_memory: bool = False
    """True if the guest's kernel killed the command for lack of memory."""


@dataclass(frozen=True, kw_only=True)
class Result(Exit):
    """The exit status and output of a command.

    In `stdout` and `stderr`, bytes that are not valid UTF-8 are replaced with U+FFFD.
    """

    stdout: str
    stderr: str
    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)
    truncated: bool

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Result:
        exact = {
            f"{stream}_bytes": _exact(body[stream], body.get(f"{stream}_base64"))
            for stream in ("stdout", "stderr")
        }
        return super().from_json(body | exact)


@dataclass(frozen=True)
class ProcessOutput(Output):
    """A piece of a started process's output."""

    offset: int
    """The offset after this piece, from which a later read can resume."""
    dropped: int
    """How many bytes just before this piece the guest no longer had."""


@dataclass(frozen=True)
class ProcessInfo(Model):
    """Describes a started process. `exit_code` is None while it is running."""

    pid: int
    command: str
    running: bool
    tty: bool
    exit_code: int | None
    timed_out: bool
    out_of_memory: bool
    started_at: str
    duration_ms: int
    cpu_ms: int
    output_start: int
    output_end: int


@dataclass(frozen=True)
class Listener(Model):
    port: int
    address: str


@dataclass(frozen=True)
class CellResult(Model):
    """The value of a cell's last expression, or something that the cell has displayed."""

    is_value: bool
    data: dict[str, str] = field(repr=False)
    """The result in each of its MIME types. A picture is in base64."""

    @property
    def text(self) -> str | None:
        return self.data.get("text/plain")

    @property
    def html(self) -> str | None:
        return self.data.get("text/html")

    @property
    def png(self) -> bytes | None:
        return b64decode(self.data["image/png"]) if "image/png" in self.data else None

    @property
    def json(self) -> Any:
        return json.loads(self.data.get("application/json", "null"))

    def __repr__(self) -> str:
        return f"<CellResult {self.text!r} as {', '.join(self.data)}>"


@dataclass(frozen=True)
class CellException(Model):
    name: str
    value: str
    traceback: str


@dataclass(frozen=True)
class CellEnd(Model):
    """Says how a cell has ended."""

    exception: CellException | None
    timed_out: bool
    restarted: bool
    """True if the kernel died or had to be killed, so that the context has lost its variables."""
    execution_count: int
    duration_ms: int

    @classmethod
    def from_json(cls: type[C], body: dict[str, Any]) -> C:
        exception = body["exception"] and CellException.from_json(body["exception"])
        return super().from_json(body | {"exception": exception})


@dataclass(frozen=True)
class Execution(CellEnd):
    """All that a cell has written and shown, and how it has ended."""

    stdout: str
    stderr: str
    results: list[CellResult]
    truncated: bool

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Execution:
        results = [CellResult.from_json(result) for result in body["results"]]
        return super().from_json(body | {"results": results})

    @property
    def text(self) -> str | None:
        """The value of the cell's last expression, as text."""
        return next((result.text for result in self.results if result.is_value), None)


@dataclass(frozen=True)
class Change(Model):
    """A change in a watched directory. `path` starts at that directory, which is "." itself."""

    kind: Literal["started", "created", "modified", "removed", "overflow"]
    path: str
    is_dir: bool


@dataclass(frozen=True)
class Entry(Model):
    """Describes a file. Every `name` works in a path, even if its bytes are not UTF-8."""

    name: str
    is_dir: bool
    is_link: bool
    size: int
    mode: int
    mtime: int
    type: Literal[
        "file",
        "directory",
        "symlink",
        "fifo",
        "socket",
        "character_device",
        "block_device",
        "unknown",
    ] = "unknown"
    owner: str | None = None
    uid: int | None = None
    gid: int | None = None
    link_target: str | None = None

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Entry:
        return super().from_json({**body, "mode": int(body["mode"], 8)})


@dataclass(frozen=True)
class Egress(Model):
    egress: Literal["public", "none", "allow"]
    allow: list[str]
    deny: list[str]
    proxy: str
    egress_rate: int
    egress_quota: int
    sent_bytes: int
    received_bytes: int
    secrets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Secret(Model):
    """A stored secret, without its value."""

    name: str
    hosts: list[str]
    methods: list[str]
    paths: list[str]
    header: str | None
    basic: str | None
    env: str | None
    plain_http: bool


@dataclass(frozen=True)
class EgressEvent(Model):
    time_ms: int
    kind: Literal["lookup", "connect", "close", "request", "notice"]
    protocol: str
    name: str
    address: str
    port: int
    denied: bool
    reason: str
    sent: int
    received: int
    secret: str = ""
    method: str = ""
    path: str = ""


@dataclass(frozen=True)
class Browser(Model):
    """The URLs of a sandbox's browser. Each works without an API key, so keep it secret."""

    cdp_url: str
    view_url: str
    watch_url: str


@dataclass(frozen=True)
class Snapshot(Model):
    id: str
    sandbox_id: str
    template: str
    created_at: str
    cpu: int
    memory_mb: int
    size_bytes: int


@dataclass(frozen=True)
class Checkpoint(Model):
    id: str
    created_at: str


@dataclass(frozen=True)
class FileVersion(Model):
    type: str
    """One of the types of an Entry."""
    mode: int
    size: int
    uid: int
    gid: int
    link_target: str | None = None

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> FileVersion:
        return super().from_json({**body, "mode": int(body["mode"], 8)})


@dataclass(frozen=True)
class Difference(Model):
    """A file that a sandbox has changed. `path` is absolute."""

    status: Literal["added", "modified", "deleted"]
    path: str
    before: FileVersion | None
    after: FileVersion | None

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Difference:
        sides = (side for side in ("before", "after") if body[side])
        return super().from_json(body | {side: FileVersion.from_json(body[side]) for side in sides})


@dataclass(frozen=True)
class Promotion(Model):
    winner: str
    tree_id: str
    deleted: list[str]
    failures: dict[str, str]
    """Why each sibling that is left could not be killed."""


@dataclass(frozen=True)
class Template(Model):
    name: str
    status: Literal["ready", "unbaked", "queued", "building", "failed"]
    progress: str | None = None
    cpu: int | None = None
    memory_mb: int | None = None
    disk_mb: int | None = None
    own: bool = False
    """True if the key has built it for itself."""


@dataclass(frozen=True)
class Key(Model):
    id: str
    name: str
    admin: bool
    max_sandboxes: int
    max_snapshots: int
    created: int
    max_memory_mb: int | None = None
    max_storage_bytes: int | None = None
