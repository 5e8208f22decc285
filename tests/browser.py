import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


# Not for the session: Playwright's event loop would be running in other modules' tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page in headless Chromium, which can reach only loopback. `page.outside` lists tries."""
    opened = browser.new_page(viewport={"width": 1400, "height": 1000})
    opened.set_default_timeout(90_000)
    opened.outside = []
    local = ("http://127.0.0.1", "file:", "data:", "blob:")
    opened.on("request", lambda r: r.url.startswith(local) or opened.outside.append(r.url))
    yield opened
    opened.close()
