"""All that Chromium would draw over a page."""

from playwright.sync_api import expect

from view_site import GIFT, MARKUP, ROW_WIDTH, SITE, TLS_PORT


def test_an_alert_shows_its_text_as_the_remote_sites(person, remote):
    person.open("/dialogs")
    person.click(0)
    expect(person.dialog).to_contain_text(f"Remote site: web.test:{TLS_PORT}")
    expect(person.dialog).to_contain_text(MARKUP)
    assert remote.reports("alert") == []
    person.keyboard.press("Enter")
    remote.expect("alert")


def test_confirm_and_prompt_get_their_answers(person, remote):
    person.open("/dialogs")
    for button, answer in [("OK", "true"), ("Cancel", "false")]:
        person.click(1)
        person.press(button)
        assert remote.expect("confirm") == answer
    person.click(2)
    expect(person.role("textbox", name="Answer")).to_have_value("nobody")
    person.keyboard.type("Zoë\n")
    assert remote.expect("prompt") == "Zoë"


def test_a_dialog_outlasts_a_reload_of_the_view_page(person, remote):
    person.open("/dialogs")
    person.click(1)
    expect(person.dialog).to_contain_text("Sure?")
    person.page.reload()
    person.press("OK")
    assert remote.expect("confirm") == "true"


def test_a_dialog_that_holds_up_a_new_tab_comes_to_the_front(person, remote):
    person.open("/opener")
    person.click(0)
    person.press("OK")
    assert remote.expect("confirm") == "true"


def test_a_page_warns_before_it_is_left_or_closed(person, remote):
    person.open("/dialogs")
    person.click(3)
    remote.expect("armed")
    person.press("Close tab")
    person.press("Stay")
    person.enter(f"{SITE}/first")
    person.press("Stay")
    expect(person.address).to_have_value(f"{SITE}/dialogs")
    person.enter(f"{SITE}/second")
    person.press("Leave")
    person.expect_page("/second")
    assert remote.reports("shown") == []


def test_a_form_is_sent_again_only_when_the_person_agrees(person, remote):
    person.open("/form")
    person.click(0)
    person.keyboard.type("tea\n")
    person.expect_page("/order")
    person.press("Reload")
    person.press("Cancel")
    person.click(0)
    person.expect_page("/blue")
    person.press("Back")
    expect(person.failure).to_contain_text("answer to a form")
    assert remote.reports("post") == ["item=tea"]

    person.keyboard.press("F5")
    person.press("Send again")
    person.expect_page("/order")
    assert remote.reports("post") == ["item=tea"] * 2


def test_a_field_that_is_not_valid_gets_its_bubble(person, remote):
    def is_orange(pixel):
        return pixel[0] > 200 and pixel[2] < 90

    person.open("/form")
    places = [(x, 75) for x in range(20, ROW_WIDTH, 6)]
    assert not any(is_orange(person.pixel(*one)) for one in places)
    person.click(1)
    person.wait_until(lambda: any(is_orange(person.pixel(*one)) for one in places))


def test_a_site_asks_for_a_login(person):
    person.enter(f"{SITE}/private")
    for password in ("wrong", "secret"):
        expect(person.dialog).to_contain_text("Staff only")
        person.page.get_by_label("User name").fill("ann")
        person.page.get_by_label("Password").fill(password)
        person.press("Sign in")
    person.expect_page("/private")


def test_a_list_is_chosen_from_by_mouse_or_keyboard_and_in_a_frame(person, remote):
    person.open("/controls")
    person.click(0)
    expect(person.role("option")).to_have_text(["Red", "Blue", "Ice"])
    expect(person.role("option", name="Ice")).to_be_disabled()
    person.role("option", name="Blue").click()
    assert remote.expect("input") == "Blue"

    person.keyboard.press("Space")
    expect(person.role("option", name="Blue")).to_be_focused()
    person.keyboard.type("r\n")
    assert remote.expect("input") == "Red"

    remote.expect("shown", "/framed")
    person.click(4)
    person.role("option", name="Other").click()
    assert remote.expect("input") == "Other"


def test_a_date_and_a_colour_are_picked(person, remote):
    person.open("/controls")
    picked = person.page.get_by_label("Value", exact=True)
    for row, old, new in [(1, "2020-01-02", "2031-04-05"), (2, "#000000", "#12ab34")]:
        person.click(row, ROW_WIDTH - 10)
        expect(picked).to_have_value(old)
        picked.fill(new)
        person.press("OK")
        assert remote.expect("input") == new


def test_files_go_to_the_site_when_the_person_chooses_them(person, remote):
    person.open("/controls")
    person.page.mouse.click(*person.at(2.7))
    with person.page.expect_file_chooser() as chooser:
        person.press("Choose files")
    names = ["a b&ü.txt", "c+%.txt"]
    chooser.value.set_files([{"name": one, "mimeType": "", "buffer": b"mine"} for one in names])
    for name in names:
        remote.expect("file", f"{name}: mine")
    expect(person.dialog).to_be_hidden()


def test_a_download_waits_until_it_is_saved(person):
    saved = []
    person.page.on("download", lambda download: saved.append(download))
    person.open("/links")
    person.click(3)
    expect(person.role("link", name="Save")).to_be_visible()
    assert saved == []
    person.role("link", name="Save").click()
    (download,) = person.wait_until(lambda: saved)
    assert (download.suggested_filename, download.path().read_text()) == ("gift.html", GIFT)


def test_a_link_for_another_program_says_so(person):
    person.open("/links")
    person.click(4)
    expect(person.dialog).to_contain_text("mailto:a@web.test")


def test_a_context_menu_opens_unless_the_page_has_its_own(person, remote):
    person.open("/text")
    person.click(6, button="right")
    remote.expect("menu", "own")
    person.open("/links")
    expect(person.role("menu")).to_be_hidden()
    person.click(0, button="right")
    person.role("menuitem", name="Open link in new tab").click()
    person.expect_blue()
    expect(person.tabs).to_have_count(2)
