"""Defines the keyword arguments of calls. Passing None is the same as omitting the argument."""

from collections.abc import Mapping
from typing import Literal, TypedDict


class EgressOptions(TypedDict, total=False):
    egress: Literal["public", "none", "allow"] | None
    allow: list[str] | None
    deny: list[str] | None
    remove_deny: list[str] | None
    clear_deny: bool | None
    proxy: str | None
    egress_rate: int | None
    egress_quota: int | None


class ForkOptions(EgressOptions, total=False):
    ttl_seconds: int | None
    persistent: bool | None
    metadata: Mapping[str, str] | None


class CreateOptions(ForkOptions, total=False):
    template: str | None
    from_snapshot: str | None
    cold: bool | None
    cpu: int | None
    memory_mb: int | None
    disk_mb: int | None
    env: Mapping[str, str] | None
    user: str | None
    cwd: str | None


class BuildOptions(TypedDict, total=False):
    image: str | None
    dockerfile: str | None
    target: str | None
    build_args: Mapping[str, str] | None
    start: str | None
    ready: str | None
    refresh: bool | None
    cpu: int | None
    memory_mb: int | None
    disk_mb: int | None


class ExecOptions(TypedDict, total=False):
    timeout_seconds: float | None
    cwd: str | None
    user: str | None
    env: Mapping[str, str] | None
    stdin: str | bytes | None
    tty: bool | None
    detach: bool | None
