"""Times a template's first build from a Dockerfile, and a rebuild after its last line changed."""

import shutil
import sys

from report import Measurement
from setting import Setting
from timing import rest

NAME = "bench-dockerfile"
# A build takes minutes in the rig, and the counted clock hardly varies.
RUNS_MAX = 1
# The third step stands for the work that a real Dockerfile does, which the cache saves.
STEPS = """\
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN seq 3000000 | gzip >/numbers.gz
"""


def time_build(setting: Setting, last_line: str) -> float:
    dockerfile = setting.scratch / "context/Dockerfile"
    dockerfile.write_text(STEPS + last_line)
    rest()
    return setting.dayfly("template", "build", NAME, "--dockerfile", str(dockerfile)).ms


def time_both(setting: Setting) -> tuple[float, float]:
    try:
        return time_build(setting, "RUN echo 1 >/v"), time_build(setting, "RUN echo 2 >/v")
    finally:
        setting.dayfly("template", "rm", NAME)


def measure(setting: Setting) -> list[Measurement]:
    context = setting.scratch / "context"
    context.mkdir()
    shutil.copy(shutil.which("busybox") or sys.exit("bench: there is no busybox"), context)
    # A host bakes the builder only once, so that is not part of a build. This also reads Buildah
    # into the host's page cache.
    setting.dayfly("run", "--template", "dayfly-builder", "--", "buildah", "--version")

    turns = range(min(setting.runs, RUNS_MAX))
    first, again = zip(*[time_both(setting) for _ in turns], strict=True)
    return [
        Measurement("first build from a Dockerfile", setting.clock, first),
        Measurement("rebuild after a change to the last line", setting.clock, again),
    ]
