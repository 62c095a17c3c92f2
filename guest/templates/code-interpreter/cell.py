"""Runs one cell, and passes its output on to the host."""

import json
import re
import signal
import struct
import time
from typing import Any

import zmq

from kernel import Kernel, Message
from wire import END, FRAME_MAX, Frame, Host, pack_strings

# A cell that has timed out is interrupted, again and again, and its kernel is killed at last.
INTERRUPT_SECONDS = 2
KILL_SECONDS = 10
# An interrupt that lands in the kernel's own code, around the cell, leaves it idle with no reply.
REPLY_SECONDS = 5
# These count the bytes as JSON, in which the service passes them on.
RESULT_MAX = 3 << 20
ERROR_TEXT_MAX = 1 << 16
FORMATS_MAX = 32
COLOUR = re.compile("\x1b\\[[0-9;]*m")
NEVER = float("inf")


def _shortened(text: str) -> str:
    half = ERROR_TEXT_MAX // 2
    return text if len(text) <= 2 * half else f"{text[:half]}\n[...]\n{text[-half:]}"


def _fitted(data: dict[str, Any]) -> dict[str, str]:
    """Returns a result's formats as text. The largest are left out, with a note, until they fit."""
    formats = {
        kind: value if isinstance(value, str) else json.dumps(value)
        for kind, value in list(data.items())[: FORMATS_MAX - 1]
    }
    sizes = {kind: len(json.dumps([kind, text])) for kind, text in formats.items()}
    left_out = []
    while sum(sizes.values()) > RESULT_MAX:
        largest = max(sizes, key=sizes.__getitem__)
        left_out.append(f"[dayfly: {largest[:100]} of {sizes.pop(largest)} bytes was left out]")
        del formats[largest]
    if left_out:
        formats["text/plain"] = "\n".join(filter(None, [formats.get("text/plain"), *left_out]))
    return formats


def send_end(
    host: Host,
    error: tuple[str, str, str] | None,
    *,
    count: int = 0,
    timed_out: bool = False,
    restarted: bool = False,
) -> None:
    texts = map(_shortened, error or ())
    host.send(Frame.CELL_END, END.pack(count, timed_out, restarted, 0) + pack_strings(*texts))


class Cell:
    def __init__(self, kernel: Kernel, host: Host, code: str, deadline: float) -> None:
        self.kernel, self.host, self.deadline = kernel, host, deadline
        self.id = kernel.client.execute(code, allow_stdin=False, stop_on_error=False)
        self.reply: Message | None = None
        self.error: Message | None = None
        self.has_begun = self.is_idle = self.has_died = self.timed_out = False
        self.reply_due = NEVER
        self.next_interrupt = deadline
        self.was_abandoned = False

    def _take_output(self, message: Message) -> None:
        kind, content = message["msg_type"], message["content"]
        if kind == "stream":
            stream = Frame.STDERR if content["name"] == "stderr" else Frame.STDOUT
            data = content["text"].encode(errors="replace")
            for start in range(0, len(data), FRAME_MAX):
                self.host.send(stream, data[start : start + FRAME_MAX])
        elif kind in ("execute_result", "display_data", "update_display_data"):
            texts = [text for pair in _fitted(content["data"]).items() for text in pair]
            is_value = struct.pack("<I", kind == "execute_result")
            self.host.send(Frame.CELL_RESULT, is_value + pack_strings(*texts))
        elif kind == "error":
            self.error = content
        elif kind == "execute_input":
            self.has_begun = True
        elif kind == "status" and content["execution_state"] == "idle":
            self.is_idle, self.reply_due = True, time.monotonic() + REPLY_SECONDS

    def _receive(self, channel: Any) -> Message | None:
        """Returns the channel's next message, unless that is about something else."""
        message: Message = channel.get_msg(timeout=0)
        return message if message["parent_header"].get("msg_id") == self.id else None

    def _stop_if_due(self) -> None:
        """A kernel ignores an interrupt until it has begun the cell."""
        now = time.monotonic()
        if self.host.has_hung_up and not self.was_abandoned:
            self.was_abandoned, self.next_interrupt = True, now
        if self.reply or self.is_idle or now < self.next_interrupt:
            return
        self.timed_out = now >= self.deadline
        if now >= self.deadline + KILL_SECONDS:
            self.kernel.send_signal(signal.SIGKILL)
        elif self.has_begun:
            self.kernel.send_signal(signal.SIGINT)
        else:
            self.next_interrupt = now + 0.01
            return
        self.next_interrupt = now + INTERRUPT_SECONDS if self.timed_out else self.deadline

    def _step(self) -> None:
        """Waits for one event. Output is taken only as fast as the host reads it."""
        host, client = self.host, self.kernel.client
        waits = [(client.shell_channel.socket, zmq.POLLIN)]
        if not host.unsent:
            waits += [(client.iopub_channel.socket, zmq.POLLIN), (self.kernel.pidfd, zmq.POLLIN)]
        if not host.is_gone:
            waits += [(host.connection.fileno(), zmq.POLLIN | (zmq.POLLOUT if host.unsent else 0))]
        due = min(
            NEVER if host.unsent else host.heartbeat_due,
            NEVER if self.reply or self.is_idle else self.next_interrupt,
            self.reply_due,
        )
        timeout_ms = -1 if due == NEVER else max(int((due - time.monotonic()) * 1000) + 1, 0)

        ready = dict(zmq.zmq_poll(waits, timeout_ms))
        if client.shell_channel.socket in ready:
            self.reply = self._receive(client.shell_channel) or self.reply
        if client.iopub_channel.socket in ready:
            if message := self._receive(client.iopub_channel):
                self._take_output(message)
        elif self.kernel.pidfd in ready:
            self.has_died = True
        host.tend()
        self._stop_if_due()

    def _describe_error(self) -> tuple[str, str, str] | None:
        if self.has_died:
            cause = "ignored its timeout" if self.timed_out else "has exited, or run out of memory"
            value = f"the kernel {cause}, and the context has lost its variables"
            return "DeadKernelError", value, f"DeadKernelError: {value}"
        reply = self.reply["content"] if self.reply else {"ename": "KeyboardInterrupt"}
        if not self.error and reply.get("status") == "ok":
            return None
        error = self.error or reply
        name, value = error.get("ename", "Error"), error.get("evalue", "")
        return name, value, COLOUR.sub("", "\n".join(error.get("traceback", []))) or name

    def finish(self) -> None:
        while not self.has_died and not (
            self.is_idle and (self.reply or time.monotonic() >= self.reply_due)
        ):
            self._step()
        content = self.reply["content"] if self.reply else {}
        # After exit(), the kernel replies and then ends.
        self.has_died |= any(one["source"] == "ask_exit" for one in content.get("payload", []))
        send_end(
            self.host,
            self._describe_error(),
            count=content.get("execution_count", 0),
            timed_out=self.timed_out,
            restarted=self.has_died,
        )
