"""Headless Chromium."""

import shutil

import pytest
from harness import ROOT
from playwright.sync_api import sync_playwright


def chromium():
    program = shutil.which(ROOT / "build/tools/chromium") or shutil.which("chromium")
    assert program, "this test needs Chromium; scripts/test installs it"
    return program


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so that even a faulty page reaches nothing but loopback.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium(), args=[rules])
