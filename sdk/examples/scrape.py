"""usage: scrape.py URL [TEMPLATE]

Prints a page's links. The scraper can reach that page's host, and no other.
"""

import sys
from urllib.parse import urlsplit

from dayfly import Sandbox

SCRAPER = """
import re, sys, urllib.request
page = urllib.request.urlopen(sys.argv[1]).read().decode(errors="replace")
print(*re.findall('href="([^"]*)"', page), sep="\\n")
"""


def main(url: str, template: str = "base") -> None:
    host = urlsplit(url).hostname or sys.exit(f"{url} names no host")
    with Sandbox.create(template=template, ttl_seconds=300, allow=[host]) as box:
        result = box.exec(["python3", "-c", SCRAPER, url], timeout_seconds=120)
        print(result.stdout, end="")
        for event in box.egress_log():
            verdict = "denied" if event.denied else "allowed"
            print(verdict, event.kind, event.name or event.address, file=sys.stderr)
    if result.exit_code != 0:
        sys.exit(result.stderr or "the scraper was stopped")


if __name__ == "__main__":
    main(*sys.argv[1:])
