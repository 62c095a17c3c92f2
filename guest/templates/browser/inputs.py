"""A viewer's input events, checked and turned into CDP calls."""

import math
from collections.abc import Callable
from typing import Any

from cdp import BrowserError, Json
from chromium import check_url

Call = tuple[str, Json]

ALT, CONTROL, META = 1, 2, 4
BUTTON_BITS = {"none": 0, "left": 1, "right": 2, "middle": 4}
MOUSE_ACTIONS = {"down": "mousePressed", "up": "mouseReleased", "move": "mouseMoved"}
KEY_ACTIONS = {"down": "keyDown", "up": "keyUp"}
# A pseudo-method for going back or forward in the history, which takes two CDP calls.
TRAVEL = "travel"


def field(event: Json, name: str, kinds: tuple[type, ...], default: Any = None) -> Any:
    value = event.get(name, default)
    if type(value) not in kinds or (type(value) is float and not math.isfinite(value)):
        raise BrowserError(f'"{name}" is missing or of the wrong type')
    return value


def choice(event: Json, name: str, choices: dict[str, Any], default: str | None = None) -> str:
    value: str = field(event, name, (str,), default)
    if value not in choices:
        raise BrowserError(f'"{name}" must be one of: {", ".join(choices)}')
    return value


def pointer(event: Json) -> Json:
    position = {name: field(event, name, (int, float)) for name in ("x", "y")}
    return position | {"modifiers": field(event, "modifiers", (int,), 0)}


def mouse(event: Json) -> Call:
    action = choice(event, "action", MOUSE_ACTIONS)
    button = choice(event, "button", BUTTON_BITS, "none" if action == "move" else "left")
    return "Input.dispatchMouseEvent", pointer(event) | {
        "type": MOUSE_ACTIONS[action],
        "button": button,
        "buttons": 0 if action == "up" else BUTTON_BITS[button],
        "clickCount": field(event, "clicks", (int,), int(action != "move")),
    }


def wheel(event: Json) -> Call:
    return "Input.dispatchMouseEvent", pointer(event) | {
        "type": "mouseWheel",
        "deltaX": field(event, "dx", (int, float), 0),
        "deltaY": field(event, "dy", (int, float), 0),
    }


def key(event: Json) -> Call:
    action, name = choice(event, "action", KEY_ACTIONS), field(event, "key", (str,))
    params = {
        "type": KEY_ACTIONS[action],
        "key": name,
        "code": field(event, "code", (str,), ""),
        "windowsVirtualKeyCode": field(event, "keyCode", (int,), 13 if name == "Enter" else 0),
        "modifiers": field(event, "modifiers", (int,), 0),
    }
    typed = "\r" if name == "Enter" else name
    if action == "down" and len(typed) == 1 and not params["modifiers"] & (ALT | CONTROL | META):
        params["text"] = typed
    return "Input.dispatchKeyEvent", params


TYPES: dict[str, Callable[[Json], Call]] = {
    "navigate": lambda event: ("Page.navigate", {"url": check_url(field(event, "url", (str,)))}),
    "back": lambda _: (TRAVEL, {"by": -1}),
    "forward": lambda _: (TRAVEL, {"by": 1}),
    "reload": lambda _: ("Page.reload", {}),
    "mouse": mouse,
    "wheel": wheel,
    "key": key,
    "text": lambda event: ("Input.insertText", {"text": field(event, "text", (str,))}),
}


def translate(events: object) -> list[Call]:
    if not isinstance(events, list) or not all(isinstance(event, dict) for event in events):
        raise BrowserError("the body must be an array of objects")
    return [TYPES[choice(event, "type", TYPES)](event) for event in events]
