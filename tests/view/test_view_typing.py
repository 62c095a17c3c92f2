"""The clipboard, input methods, phones, and Firefox."""

import shutil

import pytest
from playwright.sync_api import expect

from person import Person
from remotes import VIEWER_PORT, service_for
from view_site import OTHER_SITE, ROW_WIDTH

PHONE = {"viewport": {"width": 390, "height": 760}, "device_scale_factor": 3}
PHONE |= {"is_mobile": True, "has_touch": True}
LOCAL = "an older local secret"


def cut_and_paste(person):
    person.click(0)
    for key in ("Control+a", "Control+x", "Tab", "Control+v"):
        person.keyboard.press(key)


def test_a_cut_and_a_paste_keep_the_local_clipboard_from_the_site(person, remote):
    person.open("/text")
    person.set_clipboard(LOCAL)
    cut_and_paste(person)
    remote.expect("input", "remote words")
    assert remote.reports("paste") == ["remote words"]
    assert person.clipboard() == "remote words"


def test_a_cut_in_a_written_frame_is_copied_and_one_without_text_makes_a_paste_ask(person, remote):
    person.open("/editor")
    person.set_clipboard(LOCAL)
    person.click(2)
    for key in ("Control+a", "Control+x", "Control+v"):
        person.keyboard.press(key)
    expect(person.dialog).to_contain_text("Which text")
    person.keyboard.press("Escape")
    assert (remote.reports("paste"), person.clipboard()) == ([], LOCAL)
    cut_and_paste(person)
    assert remote.expect("paste") == "written"


def test_a_site_that_claims_a_copy_gets_no_other_sites_text(person, remote):
    person.open("/text")
    cut_and_paste(person)
    remote.expect("paste")
    person.enter(f"{OTHER_SITE}/editor")
    person.expect_page("/editor")
    person.click(3)
    person.press("No")
    person.click(1)
    person.keyboard.press("Control+v")
    assert remote.expect("paste") == "claimed"

    # Text that was declined does not come with a later copy of nothing.
    person.keyboard.press("Control+c")
    person.keyboard.type("!")
    remote.expect("input", "claimed!")
    assert person.clipboard() == "remote words"


def test_selected_text_is_copied_by_key_or_menu_and_not_before(person):
    person.open("/text")
    person.set_clipboard(LOCAL)
    person.page.mouse.dblclick(*person.at(1.8))
    person.page.mouse.click(*person.at(1.8), button="right")
    expect(person.role("menu")).to_be_visible()
    assert person.clipboard() == LOCAL
    person.role("menuitem", name="Copy").click()
    person.wait_until(lambda: person.clipboard() == "Paragraph")

    person.click(0)
    person.keyboard.press("Control+a")
    person.keyboard.press("Control+c")
    person.wait_until(lambda: person.clipboard() == "remote words")


@pytest.mark.parametrize("row", [1, 3], ids=["text", "password"])
def test_local_text_is_pasted_on_request_alone(person, remote, row):
    person.open("/text")
    person.set_clipboard(f"{LOCAL} {row}")
    person.click(row)
    person.click(row, button="middle")
    person.keyboard.type("x")
    assert remote.expect("input") == "x"
    person.keyboard.press("Control+v")
    assert remote.expect("input") == f"x{LOCAL} {row}"


def test_what_a_site_copies_is_only_offered(person, remote):
    person.open("/text")
    person.set_clipboard(LOCAL)
    person.click(4)
    expect(person.page.locator("#copied")).to_be_visible()
    person.click(1)
    person.keyboard.press("Control+v")
    assert remote.expect("paste") == "from a button"
    assert person.clipboard() == LOCAL

    # After a visit to another window, either clipboard could be the newer.
    person.page.evaluate("dispatchEvent(new Event('blur'))")
    person.keyboard.press("Control+v")
    person.press("What I copied in this browser")
    assert remote.expect("paste") == "from a button"
    person.press("Put it on my clipboard")
    person.wait_until(lambda: person.clipboard() == "from a button")


def test_cut_and_paste_stay_in_the_sandbox_when_both_ways_are_off(
    new_person, local_remote, tmp_path
):
    flags = "--no-view-copy", "--no-view-paste"
    with service_for(tmp_path / "home", VIEWER_PORT, *flags) as urls:
        local_remote.forget()
        person = new_person(local_remote).arrive(urls["view_url"])
        person.open("/text")
        person.set_clipboard(LOCAL)
        cut_and_paste(person)
        assert local_remote.expect("paste") == "remote words"
        expect(person.notice).to_contain_text("turned off copying")
        assert person.clipboard() == LOCAL

        person.open("/dialogs")
        person.click(2)
        person.role("textbox", name="Answer").press("Control+v")
        person.press("OK")
        assert local_remote.expect("prompt") == "nobody"
        person.page.close()


def test_dead_keys_and_input_methods_type(person, remote):
    person.open("/text")
    person.click(1)
    device = person.page.context.new_cdp_session(person.page)
    for steps, result in [(["^"], "ê"), (["に", "にほん"], "日本"), (["x"], "")]:
        device.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Dead"})
        for text in steps:
            ends = dict.fromkeys(("selectionStart", "selectionEnd"), len(text))
            device.send("Input.imeSetComposition", {"text": text} | ends)
            remote.expect("composing", text)
        device.send("Input.insertText", {"text": result})
    person.keyboard.type("!")
    remote.expect("input", "ê日本!")


def test_a_phone_gets_its_width_and_taps_and_scrolls(new_person, remote):
    person = new_person(remote, **PHONE).arrive(remote.view_url)
    person.open("/tall")
    assert person.page.locator("#screen").evaluate("(canvas) => canvas.width") == 2 * 390
    person.page.touchscreen.tap(*person.at(0, ROW_WIDTH - 10))
    remote.expect("clicked", "tall")

    device = person.page.context.new_cdp_session(person.page)
    for kind, y in [("Start", 600), *(("Move", y) for y in range(550, 250, -50)), ("End", None)]:
        points = [{"x": 200, "y": y}] if y else []
        device.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    person.wait_until(lambda: any(int(y) > 100 for y in remote.reports("scroll")))
    person.page.set_viewport_size({"width": 700, "height": 400})
    remote.expect("width", "700")


def test_a_phone_gets_a_keyboard_for_a_field_and_a_menu_for_a_long_press(new_person, remote):
    person = new_person(remote, **PHONE).arrive(remote.view_url)
    keys = person.page.locator("#keys")
    person.open("/text")
    expect(keys).to_have_attribute("inputmode", "none")
    person.page.touchscreen.tap(*person.at(5))
    expect(keys).to_have_attribute("inputmode", "email")
    expect(keys).to_be_focused()
    person.keyboard.insert_text("a@b")
    person.keyboard.press("Backspace")
    remote.expect("input", "a@")

    device = person.page.context.new_cdp_session(person.page)
    point = dict(zip("xy", person.at(5), strict=True))
    device.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [point]})
    expect(person.role("menuitem", name="Paste")).to_be_visible()


def test_the_main_path_works_in_firefox(playwright, remote):
    program = shutil.which("firefox-esr")
    with playwright.firefox.launch(channel="moz-firefox", executable_path=program) as firefox:
        person = Person(firefox.new_context(), remote).arrive(remote.view_url)
        person.open("/text")
        cut_and_paste(person)
        assert remote.expect("paste") == "remote words"
        person.keyboard.type("!")
        remote.expect("input", "remote words!")
        # The text has reached Firefox's own clipboard.
        person.address.fill("")
        person.keyboard.press("Control+v")
        expect(person.address).to_have_value("remote words")

        person.open("/dialogs")
        person.click(1)
        person.press("OK")
        assert remote.expect("confirm") == "true"
        person.open("/controls")
        person.click(0)
        person.role("option", name="Blue").click()
        remote.expect("input", "Blue")
        person.open("/links")
        person.click(1)
        person.expect_blue()
        assert person.errors == []
