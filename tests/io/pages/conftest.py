"""Headless Chromium, with a desktop tab and a phone's."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tabs(browser):
    return {
        "desktop": browser.new_page(offline=True, viewport={"width": 1300, "height": 850}),
        "phone": browser.new_page(offline=True, viewport={"width": 390, "height": 740}, is_mobile=True, has_touch=True),
    }


@pytest.fixture
def tab(tabs, request):
    return tabs[getattr(request, "param", "desktop")]


@pytest.fixture
def opened(tab, tmp_path):
    """Opens a result's or an answer's page, and then checks that it raised no error and asked for no other file."""
    path, trouble = tmp_path / "report.html", []

    def on_request(request):
        if request.url != path.as_uri() and not request.url.startswith("data:"):
            trouble.append(request.url)

    def on_error(error):
        trouble.append(error)

    def open_report(result, **options):
        result.save(path, **options)
        tab.goto("about:blank")  # or the browser restores the last test's scroll
        tab.goto(path.as_uri())
        return tab

    tab.on("request", on_request)
    tab.on("pageerror", on_error)
    yield open_report
    tab.remove_listener("request", on_request)
    tab.remove_listener("pageerror", on_error)
    assert trouble == []
