"""The site that the remote browser visits. Its pages report what happens in them."""

import base64
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PORT, TLS_PORT = 8080, 8443
PLAIN, SITE = f"http://web.test:{PORT}", f"https://web.test:{TLS_PORT}"
OTHER_SITE = f"https://other.test:{TLS_PORT}"
GIFT = "only for the guest"
MARKUP = "<img src=x onerror=alert(1)>"

# A page is a column of rows, so that a test can aim at one by its number.
ROW_HEIGHT, ROW_WIDTH = 50, 300
HEAD = f"""<!doctype html><meta charset=utf-8><link rel=icon href=data:,>
<style>body {{ margin: 0; font: 20px sans-serif }} body > *, form > * {{ display: block; margin: 0;
  box-sizing: border-box; width: {ROW_WIDTH}px; height: {ROW_HEIGHT}px; border-width: 0 }}
  script {{ display: none }}</style>
<script>
var report = (name, value) => fetch(`/report?${{new URLSearchParams({{name, value}})}}`);
const drawn = () => requestAnimationFrame(() => requestAnimationFrame(() =>
  report("shown", location.pathname)));
addEventListener("pageshow", drawn);
addEventListener("input", ({{target}}) => report("input", target.value));
addEventListener("paste", (event) => report("paste", event.clipboardData.getData("text")));
addEventListener("resize", () => report("width", innerWidth));
addEventListener("scrollend", () => report("scroll", Math.round(scrollY)));
</script>"""

PAGES = {
    "/links": """<a href=/blue>Link</a><a href=/blue target=_blank>New tab</a>
        <button onclick="open('/popup', '', 'width=400,height=300')">Pop-up</button>
        <a href=/download>Download</a><a href=mailto:a@web.test>Mail</a>
        <button onclick="document.title = 'Renamed'" title="A tip">Rename</button>""",
    "/blue": """<style>html { background: rgb(0, 0, 255) }</style>
        <button onclick="report('clicked', 'blue')">Button</button>""",
    "/popup": "<button onclick=\"opener.report('popup', 'done'); window.close()\">Done</button>",
    "/text": """<input value="remote words"><input><p>Paragraph</p><input type=password>
        <button onclick="navigator.clipboard.writeText('from a button')">Copy</button>
        <input type=email><p oncontextmenu="report('menu', 'own'); return false">Own menu</p>
        <script>addEventListener("compositionupdate", (event) => report("composing", event.data))
        </script>""",
    "/editor": """<iframe></iframe><input><p contenteditable><img alt=picture></p>
        <button onclick="dispatchEvent(new CustomEvent('dayfly-copy', {detail: 'claimed'}))">
        Lie</button>
        <script>frames[0].document.write("<body style=margin:0><textarea>written</textarea>");
        frames[0].document.close()</script>""",
    "/opener": """<button onclick="open('/blue'); report('confirm', confirm('Sure?'))">Both</button>
        """,
    "/form": """<form method=post action=/order><input name=item required><button>Order</button>
        </form>""",
    "/order": "<a href=/blue>Link</a>",
    "/dialogs": f"""<button onclick="report('alert', alert('{MARKUP}'))">Alert</button>
        <button onclick="report('confirm', confirm('Sure?'))">Confirm</button>
        <button onclick="report('prompt', prompt('Name?', 'nobody'))">Prompt</button>
        <button onclick="onbeforeunload = (event) => event.preventDefault(); report('armed', '')">
        Guard</button>""",
    "/controls": f"""<select><option>Red<optgroup label=Cold><option>Blue<option disabled>Ice
        </optgroup></select><input type=date value=2020-01-02><input type=color>
        <input type=file multiple onchange="[...files].forEach(async (file) =>
            report('file', `${{file.name}}: ${{await file.text()}}`))">
        <iframe src={OTHER_SITE}/framed></iframe>""",
    "/framed": "<select><option>Inner<option>Other</select>",
    "/tall": """<button onclick="report('clicked', 'tall')">Button</button>
        <div style="height: 3000px"></div><p>needle</p>""",
    "/busy": '<button onclick="for (;;);">Hang</button>',
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if url.path == "/report":
            self.server.reports.append((query["name"], query["value"]))
        elif self.command == "POST":
            self.server.reports.append(("post", body))

        if url.path == "/download":
            self.respond(200, GIFT, {"Content-Disposition": "attachment; filename=gift.html"})
        elif url.path == "/silent":
            self.rfile.read()
        elif url.path == "/private" and login != b"ann:secret":
            self.respond(401, "", {"WWW-Authenticate": 'Basic realm="Staff only"'})
        else:
            self.respond(200, f"{HEAD}<title>Page {url.path}</title>{PAGES.get(url.path, '')}", {})

    do_POST = do_GET

    def respond(self, status, text, headers):
        usual = {"Content-Type": "text/html", "Cache-Control": "no-store"}
        self.send_response(status)
        for name, value in (usual | headers | {"Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


def serve(folder):
    """Serves the site with the certificate in that folder. Returns the list of its reports."""
    reports = []
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "web.pem", folder / "web.key")
    for port in (PORT, TLS_PORT):
        server = ThreadingHTTPServer(("", port), Handler)
        server.reports = reports
        if port == TLS_PORT:
            server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return reports
