import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
import synthetic_project
from playwright.sync_api import expect, sync_playwright

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
TIMEOUT_MS = 30_000


@pytest.fixture
def project_path(tmp_path):
    return synthetic_project.create_project(tmp_path)


@pytest.fixture(scope="session")
def start_server():
    """A context manager that runs `dipinto serve` on a free loopback port and yields its URL."""

    @contextmanager
    def run_server(project_path):
        command = [sys.executable, "-m", "dipinto", "serve", project_path, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            finally:
                server.terminate()
        assert server.returncode == 0

    return run_server


@pytest.fixture(scope="module")
def shared_page():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need `chromium` on PATH"
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_context().new_page()
        page.set_default_timeout(TIMEOUT_MS)
        yield page
        browser.close()


@pytest.fixture
def page(shared_page):
    """A page of headless Chromium. A script error or a request to another host fails the test."""
    errors = []

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            errors.append(request.url)

    def check_console_message(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    listeners = {
        "pageerror": lambda error: errors.append(error),
        "dialog": lambda dialog: dialog.accept(),
        "request": check_request,
        "console": check_console_message,
    }
    for event, listener in listeners.items():
        shared_page.on(event, listener)
    shared_page.set_viewport_size({"width": 1100, "height": 700})
    yield shared_page
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    assert not errors
