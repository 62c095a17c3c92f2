"""Defines one exception class for each error code of the API."""

from __future__ import annotations

from typing import Any


class DayflyError(Exception):
    """The base class of the SDK's errors.

    `status` is the HTTP status, or None if the error did not come as an HTTP response.
    """

    code = "unknown"

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(f"{message}\nhint: {hint}" if hint else message)
        self.message = message
        self.hint = hint
        self.status: int | None = None
        self.retry_after: float | None = None


class ConfigError(DayflyError):
    """The URL, the key or client.json cannot be used."""

    code = "bad_config"


class TransportError(DayflyError):
    """The service is unreachable, or its response was cut off. The call may have taken effect."""

    code = "transport_failed"


class InvalidRequestError(DayflyError):
    code = "invalid_request"


class UnauthorizedError(DayflyError):
    code = "unauthorized"


class ForbiddenError(DayflyError):
    code = "forbidden"


class NotFoundError(DayflyError):
    code = "not_found"


class MethodNotAllowedError(DayflyError):
    code = "method_not_allowed"


class TooSlowError(DayflyError):
    code = "too_slow"


class ConflictError(DayflyError):
    code = "conflict"
    conflicts: tuple[str, ...] = ()
    """For a merge, the paths that both sandboxes have changed differently."""


class TooLargeError(DayflyError):
    code = "too_large"


class QuotaExceededError(DayflyError):
    code = "quota_exceeded"


class InternalError(DayflyError):
    code = "internal"


class UnsupportedError(DayflyError):
    code = "unsupported"


class GuestFailedError(DayflyError):
    code = "guest_failed"


class HostFullError(DayflyError):
    code = "host_full"


class TemplateNotReadyError(DayflyError):
    code = "template_not_ready"


class LostError(DayflyError):
    code = "lost"


class StoreFailedError(DayflyError):
    code = "store_failed"


class NodeUnreachableError(DayflyError):
    code = "node_unreachable"


_BY_CODE = {kind.code: kind for kind in DayflyError.__subclasses__()}


def from_json(body: dict[str, Any]) -> DayflyError:
    error = _BY_CODE.get(body["code"], DayflyError)(body["error"], body.get("hint"))
    error.code = body["code"]
    if isinstance(error, ConflictError):
        error.conflicts = tuple(body.get("conflicts", ()))
    return error
