import shutil
from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "These tests need Chromium on the PATH. ops/test fetches it."
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])) as browser,
    ):
        yield browser


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def log_in(browser, url, secret, **options):
    page = browser.new_context(reduced_motion="reduce", ignore_https_errors=True, **options).new_page()
    page.goto(f"{url}/login#token={secret}")
    expect(button(page, "Log out")).to_be_visible()
    return page


def middle_of(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
