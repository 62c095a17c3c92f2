"""Renders a page during the bake, so that no sandbox pays for Chromium's first-use work."""

import asyncio
from contextlib import suppress

import screenshot
from chromium import Chromium

PAGE = """<!doctype html><meta charset=utf-8><title>Dayfly</title>
<style>p { padding: 1em; border-radius: 8px; background: linear-gradient(white, silver) }</style>
<h1>Serif</h1><p style="font-family: sans-serif">Sans <b>bold</b> <i>italic</i> <a href=/>link</a>
<p style="font-family: system-ui">System <code>mono</code><form><input><button>Go</button></form>
<script>document.title = JSON.stringify([Math.random(), new Date])</script>"""

HEAD = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nCache-Control: no-store\r\n\r\n"


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError, EOFError):
        await reader.readuntil(b"\r\n\r\n")
        writer.write((HEAD + PAGE).encode())
    writer.close()


async def warm_up(chromium: Chromium) -> None:
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        await screenshot.render(chromium, screenshot.Request(url))
