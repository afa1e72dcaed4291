"""The system's Chromium, driven by Playwright."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_NO_CALLS_HOME = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
)


@contextmanager
def chromium():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_NO_CALLS_HOME)
        yield browser
        browser.close()


def visit(page, path):
    page.goto(path)
    settle(page)


def settle(page):
    """Waits until the view that the address names is shown."""
    page.locator("main[aria-busy=false]").wait_for()
