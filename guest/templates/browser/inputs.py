"""A viewer's input events, checked and turned into actions."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from cdp import BrowserError, Json
from chromium import BLANK, check_url
from dialogs import Answer
from page import HUNG_SECONDS, Page, Role, Size
from window import Window

# An action gets the tab that is shown when its turn comes.
Action = Callable[[Window, Page], Awaitable[object]]

ALT, CONTROL, META = 1, 2, 4
BUTTON_BITS = {"none": 0, "left": 1, "right": 2, "middle": 4}
MOUSE_ACTIONS = {"down": "mousePressed", "up": "mouseReleased", "move": "mouseMoved"}
KEY_ACTIONS = {"down": "keyDown", "up": "keyUp"}
TOUCH_ACTIONS = {name: f"touch{name.title()}" for name in ("start", "move", "end", "cancel")}
SIDE_MAX, TOUCHES_MAX = 4096, 10


def field(event: Json, name: str, kinds: tuple[type, ...], default: Any = None) -> Any:
    value = event.get(name, default)
    if type(value) not in kinds or (type(value) is float and not math.isfinite(value)):
        raise BrowserError(f'"{name}" is missing or of the wrong type')
    return value


def bounded(event: Json, name: str, kinds: tuple[type, ...], least: float, most: float) -> Any:
    if not least <= (value := field(event, name, kinds)) <= most:
        raise BrowserError(f'"{name}" must be from {least} to {most}')
    return value


def choice(event: Json, name: str, choices: Collection[str], default: str | None = None) -> str:
    value: str = field(event, name, (str,), default)
    if value not in choices:
        raise BrowserError(f'"{name}" must be one of: {", ".join(choices)}')
    return value


def objects(value: object, what: str) -> list[Json]:
    if not isinstance(value, list) or not all(isinstance(one, dict) for one in value):
        raise BrowserError(f"{what} must be an array of objects")
    return value


def at_once(act: Callable[[Window, Page], object]) -> Action:
    async def action(window: Window, page: Page) -> None:
        act(window, page)

    return action


# Input to the page


def send(method: str, params: Json, opens_behind: bool = False) -> Action:
    async def action(window: Window, page: Page) -> None:
        if params.get("type") in ("mousePressed", "keyDown", "touchStart"):
            window.opens_behind = opens_behind and window.role == Role.PERSON
            window.chromium.allow_downloads()
        await page.send_input(method, params)

    return action


def position(event: Json) -> Json:
    return {name: field(event, name, (int, float)) for name in ("x", "y")}


def pointer(event: Json) -> Json:
    return position(event) | {"modifiers": field(event, "modifiers", (int,), 0)}


def mouse(event: Json) -> Action:
    action = choice(event, "action", MOUSE_ACTIONS)
    button = choice(event, "button", BUTTON_BITS, "none" if action == "move" else "left")
    params = pointer(event) | {
        "type": MOUSE_ACTIONS[action],
        "button": button,
        "buttons": 0 if action == "up" else BUTTON_BITS[button],
        "clickCount": field(event, "clicks", (int,), int(action != "move")),
    }
    opens_behind = button == "middle" or params["modifiers"] == CONTROL
    return send("Input.dispatchMouseEvent", params, opens_behind)


def wheel(event: Json) -> Action:
    deltas = {f"delta{way.upper()}": field(event, f"d{way}", (int, float), 0) for way in "xy"}
    return send("Input.dispatchMouseEvent", pointer(event) | deltas | {"type": "mouseWheel"})


def touch(event: Json) -> Action:
    points = objects(event.get("points", []), '"points"')[:TOUCHES_MAX]
    params = {
        "type": TOUCH_ACTIONS[choice(event, "action", TOUCH_ACTIONS)],
        "touchPoints": [position(one) | {"id": field(one, "id", (int,))} for one in points],
    }
    return send("Input.dispatchTouchEvent", params)


def key(event: Json) -> Action:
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
    return send("Input.dispatchKeyEvent", params)


def compose(event: Json) -> Action:
    text = field(event, "text", (str,))
    end = len(text.encode("utf-16-le", "surrogatepass")) // 2
    return send(
        "Input.imeSetComposition", {"text": text, "selectionStart": end, "selectionEnd": end}
    )


# Input to the browser around the page


def load(start: Callable[[Page], Awaitable[object]]) -> Action:
    """A program's next event waits for the new page. A person's does not, as it may be "stop"."""

    async def action(window: Window, page: Page) -> None:
        window.chromium.allow_downloads()
        page.dismiss_dialogs()
        started = asyncio.ensure_future(start(page))
        started.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.wait([started], timeout=0 if window.role == Role.PERSON else HUNG_SECONDS)

    return action


def navigate(event: Json) -> Action:
    url, is_guess = check_url(field(event, "url", (str,))), field(event, "guess", (bool,), False)
    return load(lambda page: page.navigate(url, is_guess))


def size(event: Json) -> Action:
    width, height = (bounded(event, side, (int,), 1, SIDE_MAX) for side in ("width", "height"))
    scale = bounded(event, "scale", (int, float), 0.1, 20)
    wanted = Size(width, height, scale, field(event, "touch", (bool,), False))
    return at_once(lambda window, _: window.resize(wanted))


def open_tab(event: Json) -> Action:
    url = check_url(field(event, "url", (str,), BLANK))

    async def action(window: Window, _: Page) -> None:
        window.opens_behind = False
        await window.chromium.connection.call("Target.createTarget", url=url)

    return action


def select_tab(event: Json) -> Action:
    number = field(event, "id", (int,))
    return at_once(lambda window, _: window.select(window.find_page(number)))


def close_tab(event: Json) -> Action:
    number = field(event, "id", (int,))
    return at_once(lambda window, _: window.close_page(window.find_page(number)))


def answer(event: Json) -> Action:
    number = field(event, "id", (int,))
    given = Answer(
        field(event, "accept", (bool,)),
        field(event, "text", (str,), ""),
        field(event, "password", (str,), ""),
        field(event, "index", (int,), 0),
    )

    def act(_: Window, page: Page) -> None:
        for dialog in [one for one in page.dialogs if one.id == number]:
            page.answer(dialog, given)

    return at_once(act)


def find(event: Json) -> Action:
    text, step = field(event, "text", (str,)), bounded(event, "step", (int,), -1, 1)
    return lambda _, page: page.find(text, step)


def forget_download(event: Json) -> Action:
    number = field(event, "id", (int,))

    def act(window: Window, _: Page) -> None:
        window.chromium.downloads.forget(number)
        window.chromium.on_change()

    return at_once(act)


TYPES: dict[str, Callable[[Json], Action]] = {
    "mouse": mouse,
    "wheel": wheel,
    "touch": touch,
    "key": key,
    "compose": compose,
    "text": lambda event: send("Input.insertText", {"text": field(event, "text", (str,))}),
    "paste": lambda _: lambda _, page: page.paste(None),
    "forget_copy": lambda _: at_once(lambda _, page: page.forget_copy()),
    "navigate": navigate,
    "back": lambda _: load(lambda page: page.travel(-1)),
    "forward": lambda _: load(lambda page: page.travel(1)),
    "reload": lambda _: load(lambda page: page.tab.call("Page.reload")),
    "stop": lambda _: load(lambda page: page.tab.call("Page.stopLoading")),
    "trust": lambda _: at_once(lambda _, page: page.trust()),
    "size": size,
    "open_tab": open_tab,
    "select_tab": select_tab,
    "close_tab": close_tab,
    "answer": answer,
    "find": find,
    "forget_download": forget_download,
}


def translate(events: object) -> list[Action]:
    return [TYPES[choice(event, "type", TYPES)](event) for event in objects(events, "the body")]
