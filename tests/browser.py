"""Opens a page in Chromium."""

import html
import json
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "</pre><script>document.title = 'ran'</script><b>bold</b>"
NO_LOOKUPS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_RUNNER = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(each => each.textContent);
  const page = {title: document.title, broken: all("img").filter(i => !i.naturalWidth).length,
                overflows: document.documentElement.scrollWidth > innerWidth};
  document.body.dataset.seen = JSON.stringify({...page, ...(() => { %s })()});
})</script>"""


@contextmanager
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=30_000)  # other suites share the cores
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[NO_LOOKUPS])


def probe(page, script):
    """What `script` returns, with the page's title, broken images and overflow."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    probed = page.with_suffix(".probed.html")
    probed.write_text(
        page.read_text("utf-8").replace(' loading="lazy"', "") + _RUNNER % script, "utf-8"
    )
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    flags += [NO_LOOKUPS, f"--user-data-dir={page.parent / 'profile'}"]
    command = ["chromium", *flags, probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search('data-seen="([^"]*)"', dom)[1]))
