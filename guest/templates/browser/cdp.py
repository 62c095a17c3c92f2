"""The Chrome DevTools Protocol over Chromium's pipes: JSON messages, each ending in a NUL."""

import asyncio
import itertools
import json
import socket
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Listener = Callable[[str, Json], None]

MESSAGE_MAX = 1 << 30
BROWSER = ""  # The session of the browser itself.


class BrowserError(Exception):
    """An error whose message is suitable for showing to a user."""


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.listeners: dict[str, Listener] = {}
        self._writer = writer
        self._numbers = itertools.count(1)
        self._pending: dict[int, tuple[str, asyncio.Future[Json]]] = {}
        self.ended = asyncio.create_task(self._receive(reader))

    @classmethod
    async def open(cls, ours: socket.socket) -> "Connection":
        return cls(*await asyncio.open_unix_connection(sock=ours, limit=MESSAGE_MAX))

    def call(self, method: str, session: str = BROWSER, /, **params: Any) -> asyncio.Future[Json]:
        """Sends a command immediately. The caller need not await the result."""
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        if self.ended.done() or (session and session not in self.listeners):
            answer.set_exception(BrowserError("the page has closed"))
            return answer
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params}
        if session:
            message["sessionId"] = session
        self._pending[number] = session, answer
        self._writer.write(json.dumps(message).encode() + b"\0")
        return answer

    def end_session(self, session: str, reason: str) -> None:
        """Fails the session's pending calls, which Chromium would never answer."""
        for number, (asker, answer) in list(self._pending.items()):
            if asker == session:
                del self._pending[number]
                if not answer.done():
                    answer.set_exception(BrowserError(reason))
        if listener := self.listeners.pop(session, None):
            listener("ended", {"reason": reason})

    async def _receive(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                self._dispatch(json.loads((await reader.readuntil(b"\0"))[:-1]))
        except (OSError, EOFError, asyncio.LimitOverrunError):
            pass
        finally:
            self._writer.close()
            for session in {BROWSER, *self.listeners}:
                self.end_session(session, "Chromium has exited")

    def _dispatch(self, message: Json) -> None:
        if message.get("method") == "Target.detachedFromTarget":
            self.end_session(message["params"]["sessionId"], "the page has closed")
        elif "method" in message:
            if listener := self.listeners.get(message.get("sessionId", BROWSER)):
                listener(message["method"], message.get("params", {}))
        elif (asked := self._pending.pop(message.get("id", 0), None)) and not asked[1].done():
            if "error" in message:
                asked[1].set_exception(BrowserError(message["error"]["message"]))
            else:
                asked[1].set_result(message["result"])
