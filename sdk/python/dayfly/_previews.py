"""Signs a preview URL in the same way as the service, so the SDK can make one without a request."""

from __future__ import annotations

import hmac
import math
import time
from hashlib import sha256

from .errors import InvalidRequestError, UnauthorizedError, UnsupportedError
from .models import SandboxInfo

TTL_SECONDS_MAX = 31536000


def sign(info: SandboxInfo, key: str | None, port: int, ttl_seconds: float | None) -> str:
    if info.signed_previews is None:
        raise UnsupportedError("this service has previews turned off, or the sandbox has ended")
    if not key:
        raise UnauthorizedError("the API key is missing")
    if not (str(port).isdecimal() and 1 <= int(port) <= 65535):
        raise InvalidRequestError(f"a port is a whole number from 1 to 65535, not {port!r}")
    if ttl_seconds is not None and not 1 <= ttl_seconds <= TTL_SECONDS_MAX:
        raise InvalidRequestError(f"ttl_seconds must be from 1 to {TTL_SECONDS_MAX}")

    name, generations = str(int(port)), info.signed_previews.generations
    generation = generations.get(name, generations.get("*", 0))
    expires = 0 if ttl_seconds is None else math.ceil(time.time() + ttl_seconds)
    grant = f"preview {info.id} {name} {expires} {generation}"
    signature = hmac.new(sha256(key.encode()).digest(), grant.encode(), sha256).hexdigest()
    token = f"{sha256(info.id.encode()).hexdigest()[:16]}{expires:08x}{signature[:32]}"
    return info.signed_previews.url.replace("{port}", name).replace("{token}", token)
