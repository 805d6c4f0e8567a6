import shutil

import pytest
from playwright.sync_api import sync_playwright


# Not for the session, since Playwright keeps an event loop running in the test's thread.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs Debian's chromium, which `make test` installs")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a file offline. The test fails if the page logs an error or asks for anything else."""
    troubles = []
    pages = []

    def open_file(file, **options):
        page = browser.new_page(offline=True, **{"viewport": {"width": 1280, "height": 900}, **options})
        pages.append(page)
        page.on("pageerror", lambda error: troubles.append(error.stack))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))
        page.goto(file.as_uri())
        assert not troubles
        return page

    yield open_file
    for page in pages:
        page.close()
    assert not troubles
