"""dayfly screenshot."""

import struct
import zlib
from urllib.parse import quote

from cli import dayfly
from website import COLOUR, OTHER_SITE, SITE, TALL_PAGE_HEIGHT


def shoot(url, file, *flags, **options):
    return dayfly("screenshot", url, "-o", file, "--timeout=4m", *flags, **options).stderr.decode()


def size_and_first_pixel(file):
    """Returns a PNG's dimensions and first pixel, which no PNG row filter alters."""
    png = file.read_bytes()
    assert png.startswith(b"\x89PNG") and png.endswith(b"IEND\xaeB`\x82")
    data = png.partition(b"IDAT")[2]
    return struct.unpack_from("!II", png, 16), tuple(zlib.decompressobj().decompress(data, 4)[1:])


def test_a_full_page_png_of_a_url_that_stays_text(website, tmp_path):
    text = "$(echo a);`echo b` 'c'"
    url = f"{SITE}/tall?text={text}&plain={quote(text)}"
    shoot(url, tmp_path / "a.png", "--allow=web.test", "--width=400", "--full-page")
    assert size_and_first_pixel(tmp_path / "a.png") == ((400, TALL_PAGE_HEIGHT), COLOUR)
    assert website.expect("/tall").query == {"text": text, "plain": text}
    assert [one.name for one in tmp_path.iterdir()] == ["a.png"]


def test_the_guests_command_renders_the_viewport(browser, tmp_path):
    (tmp_path / "a.png").write_bytes(browser.exec("dayfly-screenshot", f"url={SITE}/tall").stdout)
    assert size_and_first_pixel(tmp_path / "a.png") == ((1280, 800), COLOUR)


def test_a_pdf(website, tmp_path):
    shoot(SITE, tmp_path / "a.pdf")
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert pdf.startswith(b"%PDF-") and pdf.rstrip().endswith(b"%%EOF")
    assert b"/Title (Test site)" in pdf


def test_a_page_that_fails_is_named_and_leaves_the_old_file(website, tmp_path):
    (file := tmp_path / "a.png").write_text("old")
    message = shoot(OTHER_SITE, file, "--allow", "web.test", status=1)
    assert message == f"dayfly: cannot load {OTHER_SITE}: net::ERR_NAME_NOT_RESOLVED\n"
    assert ([*tmp_path.iterdir()], file.read_text()) == ([file], "old")


def test_a_page_that_never_comes_runs_out_of_time(website, tmp_path):
    message = shoot(f"{SITE}/silent", tmp_path / "a.png", "--timeout=2", status=124)
    assert "did not load in time" in message
    assert not [*tmp_path.iterdir()]


def test_a_script_that_leads_to_a_failure_is_a_failure(browser):
    failed = browser.exec("dayfly-screenshot", f"url={SITE}/leave", status=1)
    assert failed.stderr.startswith(b"cannot load https://web.test")
    assert failed.stdout == b""
