#!/usr/bin/python3
"""usage: plot.py JSON... >docs/performance.svg

Draws each measurement's ratio to the peer, with a mark at its target.
"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

LEFT, UNIT, ROW, TOP = 400, 280, 24, 34
LONGEST = 1.4
MET, MISSED, INK = "#0b7a75", "#c47f0a", "#1b2029"


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" fill="{INK}">{escape(words)}</text>'


def line(ratio: float, top: int, bottom: int, width: int) -> str:
    x = LEFT + UNIT * ratio
    return f'<path d="M{x:.0f} {top}V{bottom}" stroke="{INK}" stroke-width="{width}"/>'


def draw_row(one: dict[str, Any], y: int) -> Iterator[str]:
    ratio, target = one["ratio_to_peer"], one["peer_target"]
    width, colour = UNIT * min(ratio, LONGEST), MISSED if target and ratio > target else MET
    yield text(LEFT - 10, y + 13, f"{one['name']} ({one['clock']})", "end")
    yield f'<rect x="{LEFT}" y="{y}" width="{width:.0f}" height="16" fill="{colour}"/>'
    if target:
        yield line(target, y - 2, y + 18, 3)
    yield text(LEFT + UNIT * LONGEST + 10, y + 13, f"{ratio:.2f}")


def draw(compared: list[dict[str, Any]]) -> Iterator[str]:
    height = TOP + ROW * len(compared) + 6
    size = f'width="{LEFT + UNIT * LONGEST + 56:.0f}" height="{height}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    yield f'<rect {size} fill="white"/>'
    yield text(LEFT - 10, 20, "Shorter is better. A thick mark is the target.", "end")
    yield text(LEFT + UNIT, 20, "Firecracker", "middle")
    yield line(1, TOP - 8, height, 1)
    for number, one in enumerate(compared):
        yield from draw_row(one, TOP + ROW * number)
    yield "</svg>"


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    if not paths or not all(path.is_file() for path in paths):
        sys.exit(__doc__)
    rows = [m for path in paths for m in json.loads(path.read_text())["measurements"] if m["peer"]]
    print(*draw(rows or sys.exit("plot.py: nothing was measured beside a peer")), sep="\n")
