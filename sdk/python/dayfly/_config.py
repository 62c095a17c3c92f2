"""Finds the service's URL and the API key."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from .errors import ConfigError

DEFAULT_URL = "http://127.0.0.1:7878"
HINT = "set DAYFLY_API_URL and DAYFLY_API_KEY"


def _stored() -> tuple[str, str | None]:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    path = Path(folder, "dayfly", "client.json")
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return DEFAULT_URL, None
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {error}", HINT) from None
    match stored:
        case {"version": 1, "url": str(url), "key": str(key)}:
            return url.rstrip("/"), key
    raise ConfigError(f"cannot read {path} as version 1, with a url and a key", HINT)


def find_service(url: str | None, key: str | None) -> tuple[str, str | None]:
    url = (url or os.environ.get("DAYFLY_API_URL") or "").rstrip("/")
    key = (key or os.environ.get("DAYFLY_API_KEY") or "").strip() or None
    if not (url and key):
        stored_url, stored_key = _stored()
        url = url or stored_url
        # The stored key is sent only to the stored URL, so that no other server learns it.
        if not key and url == stored_url:
            key = stored_key
    if not re.match("https?://[^/]", url):
        raise ConfigError(f'"{url}" is not an http:// or https:// URL')
    # The key is checked here because httpx would quote an invalid one in its error message.
    if key and not re.fullmatch("[!-~]+", key):
        raise ConfigError("the API key has a character that no key has")
    return url, key
