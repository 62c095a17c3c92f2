"""Defines the keyword arguments of calls. Passing None is the same as omitting the argument."""

from collections.abc import Mapping
from typing import Literal, TypedDict


class SecretOptions(TypedDict, total=False):
    methods: list[str] | None
    paths: list[str] | None
    header: str | None
    basic: str | None
    env: str | None
    plain_http: bool | None


class OwnSecret(SecretOptions):
    name: str
    value: str
    hosts: list[str]


class EgressOptions(TypedDict, total=False):
    egress: Literal["public", "none", "allow"] | None
    allow: list[str] | None
    deny: list[str] | None
    remove_deny: list[str] | None
    clear_deny: bool | None
    proxy: str | None
    egress_rate: int | None
    egress_quota: int | None
    secrets: list[str] | None
    own_secrets: list[OwnSecret] | None
    remove_secrets: list[str] | None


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


class CommandOptions(TypedDict, total=False):
    timeout_seconds: float | None
    cwd: str | None
    env: Mapping[str, str] | None
    tty: bool | None
    rows: int | None
    columns: int | None


class StartOptions(CommandOptions, total=False):
    user: str | None


class RunOptions(CommandOptions, total=False):
    stdin: str | bytes | None


class ExecOptions(RunOptions, total=False):
    user: str | None
    detach: bool | None


class CellOptions(TypedDict, total=False):
    context: str | None
    timeout_seconds: float | None


class ListOptions(TypedDict, total=False):
    metadata: Mapping[str, str] | None
    limit: int | None
    after: str | None
    all: bool | None
