import os
import shutil
from contextlib import ExitStack

import pytest

from tests.console.visitor import Visitor

# Chromium would otherwise call its maker's servers at every start.
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
def company(start_server):
    return start_server(http="127.0.0.1:0")


@pytest.fixture
def visitor(company):
    """Gives a person who has signed in with no browser, and so with no script."""
    with ExitStack() as stack:

        def sign_in(name=None, server=company):
            person = stack.enter_context(Visitor(base_url=server.replica.console))
            if name:
                assert person.submit("/sign-in", token=server.token(name)).status_code == 303
            return person

        yield sign_in


@pytest.fixture(scope="module")
def browser():
    # The shell has no windows to draw, and takes about half the work.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not program:
        stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
        stop("The browser tests need Chromium. Put it on PATH, or its path in CHROMIUM.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def tab(browser, company):
    """Gives a signed-in page. A script error or a breach of the policy fails the test."""
    faults = []
    with ExitStack() as stack:

        def open_as(name, path="/", **options):
            context = browser.new_context(base_url=company.replica.console, **options)
            page = stack.enter_context(context).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            page.goto(path)
            page.get_by_label("Your token").fill(company.token(name))
            page.keyboard.press("Enter")
            page.wait_for_url(path)
            return page

        yield open_as
    assert faults == []
