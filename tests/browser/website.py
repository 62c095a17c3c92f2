"""A web site on the test internet, for a real browser. Its pages report what they see to it."""

import socket
from collections import namedtuple
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from cli import wait_until
from internet import DATABASE, namespace
from servers import read_exactly, serve_tcp

PORT, TLS_PORT = 8080, 8443
SITE, OTHER_SITE = f"http://web.test:{PORT}", f"http://other.test:{PORT}"
PRIVATE_SITE = f"http://{DATABASE}:{PORT}"
# It takes a ClientHello, and hangs up.
TLS_SITE = f"https://web.test:{TLS_PORT}"

# Where to click on /login and /home.
FIELD, BUTTON, LINK = (100, 50), (100, 150), (100, 250)
DOWNLOAD = "only for the guest"
TALL_PAGE_HEIGHT, COLOUR = 2000, (0, 128, 255)

HEAD = """<!doctype html><meta charset=utf-8><link rel=icon href=data:,><title>Test site</title>
<style>body { margin: 0 } input, button, a { display: block; box-sizing: border-box;
  width: 300px; height: 100px; font-size: 30px }</style>
<script>
const report = (name, facts) => fetch(`/report/${name}?${new URLSearchParams(facts)}`);
const draw = () => ({math: Math.random(), crypto: crypto.getRandomValues(new Uint32Array(4))});
// Input that comes before the first frame is dropped.
const drawn = () => requestAnimationFrame(() => requestAnimationFrame(() =>
  report("shown", {path: location.pathname, size: `${innerWidth}x${innerHeight}`})));
addEventListener("pageshow", drawn);
</script>"""

PAGES = {
    "/login": "<form action=/enter><input name=user><button>Log in</button></form>",
    "/home": """<input id=note><button onclick="report('note', {text: note.value, ...draw()})">
        Send</button><a href=/tall target=_blank>New tab</a>""",
    "/tall": f"""<div style="height: {TALL_PAGE_HEIGHT}px; background: rgb{COLOUR}"></div>
        <script>onscrollend = () => report("scroll", {{y: scrollY}})</script>""",
    "/random": "<script>report('random', draw())</script>",
    "/alert": "<script>alert('Hello')</script>",
    "/leave": f"<script>location = '{TLS_SITE}'</script>",
    "/leak": f"""<script>
        const send = url => fetch(url, {{method: "POST", mode: "no-cors", body: "secret"}})
            .then(() => "sent", () => "failed");
        (async () => report("leak", {{
            allowed: await send("/drop"),
            denied: await send("{OTHER_SITE}/drop"),
            private: await send("{PRIVATE_SITE}/drop"),
        }}))()</script>""",
}

Visit = namedtuple("Visit", "host path query cookie")


class Handler(BaseHTTPRequestHandler):
    # Connections stay open, so that a fork inherits some.
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.server.visits.append(
            Visit(self.headers["Host"], url.path, query, self.headers["Cookie"])
        )
        if url.path == "/enter":
            self.respond(303, "", {"Set-Cookie": f"user={query['user']}", "Location": "/home"})
        elif url.path == "/download":
            self.respond(200, DOWNLOAD, {"Content-Disposition": "attachment; filename=gift.txt"})
        elif url.path == "/silent":
            self.rfile.read()
        else:
            self.respond(200, HEAD + PAGES.get(url.path, "<h1>Test site</h1>"), {})

    do_POST = do_GET

    def respond(self, status, text, headers):
        body = text.encode()
        usual = {"Content-Type": "text/html", "Cache-Control": "no-store"}
        self.send_response(status)
        for name, value in (usual | headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Website:
    """The test site's server, which listens on every address of the test internet."""

    def __init__(self, internet):
        self.visits, self.client_randoms = [], []
        with namespace(internet.fd):
            serve_tcp("", PORT, self.talk)
            serve_tcp("", TLS_PORT, self.take_hello)

    def talk(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        Handler(connection, connection.getpeername(), self)

    def take_hello(self, connection):
        self.client_randoms.append(read_exactly(connection, 43)[11:])

    def forget(self):
        self.visits.clear()
        self.client_randoms.clear()

    def expect(self, path, /, **query):
        """Waits for a visit with that path and query, and removes it from the record."""

        def find():
            fits = (one for one in self.visits if query.items() <= one.query.items())
            return next((one for one in fits if one.path == path), None)

        self.visits.remove(visit := wait_until(find))
        return visit

    def expect_shown(self, path):
        return self.expect("/report/shown", path=path)
