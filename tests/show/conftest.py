import shutil

import pytest

from tests.helpers import absent, peer


@pytest.fixture(scope="module")
def browser():
    peer("pygraphviz")
    playwright = peer("playwright.sync_api")
    path = shutil.which("chromium") or absent("chromium is not on PATH: apt install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)
