"""The questions that a tab asks its user, and how each answer gets back to Chromium."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from cdp import Json
from chromium import Tab

_numbers = itertools.count(1)


@dataclass(frozen=True)
class Answer:
    accept: bool = False
    text: str = ""
    password: str = ""
    index: int = 0


@dataclass
class Dialog:
    kind: str
    facts: Json  # What the viewer shows.
    reply: Callable[[Answer], object] = lambda _: None
    stops_page: bool = False  # The page's scripts wait for the answer.
    files: list[str] = field(default_factory=list)  # The uploads for a file chooser.
    id: int = field(default_factory=lambda: next(_numbers))

    def describe(self) -> Json:
        return self.facts | {"id": self.id, "kind": self.kind}


def site_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def from_script(tab: Tab, event: Json) -> Dialog:
    """An alert, a confirm, a prompt, or the warning of a page that is being left."""

    def reply(answer: Answer) -> None:
        tab.call("Page.handleJavaScriptDialog", accept=answer.accept, promptText=answer.text)

    facts = {"site": site_of(event["url"]), "message": event["message"]}
    return Dialog(event["type"], facts | {"value": event.get("defaultPrompt", "")}, reply, True)


def login(tab: Tab, event: Json) -> Dialog:
    def reply(answer: Answer) -> None:
        given = {"response": "ProvideCredentials", "username": answer.text}
        given["password"] = answer.password
        response = given if answer.accept else {"response": "CancelAuth"}
        tab.call(
            "Fetch.continueWithAuth", requestId=event["requestId"], authChallengeResponse=response
        )

    challenge = event["authChallenge"]
    return Dialog("login", {"site": challenge["origin"], "message": challenge["realm"]}, reply)


def resubmit(tab: Tab, event: Json) -> Dialog:
    """Asks about a paused request that would send a form for the second time."""

    def reply(answer: Answer) -> None:
        if answer.accept:
            tab.call("Fetch.continueRequest", requestId=event["requestId"])
        else:
            tab.call("Fetch.failRequest", requestId=event["requestId"], errorReason="Aborted")

    return Dialog("resubmit", {"site": site_of(event["request"]["url"])}, reply)


def file_chooser(tab: Tab, event: Json, url: str) -> Dialog:
    files: list[str] = []

    def reply(answer: Answer) -> None:
        if answer.accept and files:
            tab.call("DOM.setFileInputFiles", files=files, backendNodeId=event["backendNodeId"])

    facts = {"site": site_of(url), "multiple": event["mode"] == "selectMultiple"}
    return Dialog("file", facts, reply, files=files)
