"""Times a first screenshot, and compares it with a cold start of Chromium in the same guest.

It creates a network link to serve its page, so it runs only in the rig or in a network namespace
with no route out.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hosts import SERVER, server
from report import Measurement
from setting import Setting
from timing import Dayfly, rest

TARGET_MS = 400
# A few runs are enough: a cold start takes about a minute in the rig, and the counted clock hardly
# varies.
RUNS_MAX = 3
# A browser is still busy for a moment after it has answered.
SETTLE_SECONDS = 1
URL = f"http://{SERVER}/"
PNG = "/tmp/shot.png"
SHOOT = ["sh", "-c", f"dayfly-screenshot url={URL} >/dev/null"]

PAGE = (
    "<!doctype html><meta charset=utf-8><link rel=icon href=data:,><title>Orders</title>"
    "<body style='font-family: sans-serif'><h1>Orders</h1>"
    "<form><input placeholder=Search> <button>Go</button></form><table border=1>"
    + "".join(f"<tr><td>{n}<td><a href=/{n}>Order number {n}</a><td>{n * 7}.00" for n in range(20))
    + "</table><script>document.title += document.links.length</script>"
)

SERVE = """
import socket, threading

def answer(client):
    with client:
        if client.recv(65536):
            client.sendall({response!r})

with socket.create_server(("", 80)) as listener:
    print(flush=True)
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()
"""

# The cold start uses the same Chromium as the template's running browser, with Chromium's sandbox
# on and with the flags that make the running browser fast.
COLD = (
    "/usr/lib/chromium/chromium-headless-shell"
    " --window-size=1280,800 --hide-scrollbars --disable-background-networking"
    " --disable-component-update --disable-gpu-compositing --disable-features="
    "SpareRendererForSitePerProcess,RenderDocument,BackForwardCache,PaintHolding"
)


def serving(page: str) -> str:
    """Returns a script that answers every request with that page."""
    return SERVE.format(
        response=f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}".encode()
    )


@contextmanager
def browser(dayfly: Dayfly) -> Iterator[str]:
    rest()
    (sandbox,) = dayfly("create", "--template", "browser").stdout
    try:
        time.sleep(SETTLE_SECONDS)
        yield sandbox
    finally:
        dayfly("kill", sandbox)


def time_cold_start(dayfly: Dayfly) -> float:
    """Returns the ms until the PNG is written, by the guest's clock. The exit is not timed."""
    command = f"{COLD} --screenshot={PNG} {URL}"
    script = f"date +%s.%N; {command} 2>/dev/null; test -s {PNG} && date -r {PNG} +%s.%N"
    with browser(dayfly) as sandbox:
        start, end = dayfly("exec", "--user", "browser", sandbox, "--", "sh", "-c", script).stdout
    return (float(end) - float(start)) * 1000


def time_create(dayfly: Dayfly, scratch: Path) -> float:
    rest()
    return dayfly("screenshot", URL, "-o", str(scratch / "shot.png")).ms


def time_fork(dayfly: Dayfly) -> tuple[float, float]:
    """Returns the ms to fork a sandbox that shows the page, and for the child's screenshot."""
    with browser(dayfly) as parent:
        dayfly("exec", parent, "--", *SHOOT)
        time.sleep(SETTLE_SECONDS)
        fork = dayfly("fork", parent)
        shot = dayfly("exec", *fork.stdout, "--", "sh", "-c", f"exec dayfly-screenshot >{PNG}")
        dayfly("kill", *fork.stdout)
    return fork.ms, shot.ms


def measure(setting: Setting) -> list[Measurement]:
    clock, dayfly, turns = setting.clock, setting.dayfly, range(min(setting.runs, RUNS_MAX))
    with server(serving(PAGE)):
        # The first create and the first fork are discarded, because they fill the host's page cache
        # and may bake the template.
        creates = [time_create(dayfly, setting.scratch) for _ in [0, *turns]][1:]
        forks, shots = zip(*[time_fork(dayfly) for _ in [0, *turns]][1:], strict=True)
        colds = [time_cold_start(dayfly) for _ in turns]
        counts = dayfly.count(SHOOT, "--template", "browser", runs=1)

    return [
        Measurement("cold start of Chromium, to a screenshot", clock, colds),
        Measurement("create to first screenshot", clock, creates, TARGET_MS, counts=counts),
        Measurement(
            "fork to first screenshot",
            clock,
            [fork + shot for fork, shot in zip(forks, shots, strict=True)],
            TARGET_MS,
            {"dayfly fork": forks, "the child's screenshot": shots},
        ),
    ]
