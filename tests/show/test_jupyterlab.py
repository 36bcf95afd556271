"""Pages and pictures in a real JupyterLab, which the test starts on this machine."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.helpers import peer

pytestmark = pytest.mark.slow
FILLER = ['print("\\n" * 30)'] * 6  # so that the page loads while it is out of sight
CELLS = [
    'import tinygrad_edu as tg\ny = tg.Value(3.0, "<x>") ** 2',
    "tg.draw(y)",
    "tg.animate(tg.nn.Linear(1, 1), [[0], [1]], [[0], [1]])",
    *FILLER,
    "tg.explain(y)",
    *FILLER,
]


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """Opens a new notebook of `CELLS`. One that has been run is, as from a stranger, unsigned."""
    peer("jupyterlab")
    nbformat, home = peer("nbformat"), tmp_path_factory.mktemp("lab")
    kinds = ("CONFIG", "DATA", "RUNTIME")
    environment = os.environ | {f"JUPYTER_{kind}_DIR": str(home / kind) for kind in kinds}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options, *offline]
    server = subprocess.Popen(command, cwd=home, env=environment, stderr=subprocess.DEVNULL)

    def open_notebook(name, already_run=False):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        if already_run:
            peer("nbclient").execute(notebook)
        nbformat.write(notebook, home / f"{name}.ipynb")
        while not list(home.glob("RUNTIME/jpserver-*.html")):  # written once it listens
            assert server.poll() is None
            time.sleep(0.2)
        info = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_bytes())
        page = browser.new_page(viewport={"width": 1280, "height": 800}, color_scheme="null")
        page.set_default_timeout(40_000)
        page.goto(f"{info['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={info['token']}")
        page.get_by_text("| Idle").wait_for()
        return page

    yield open_notebook
    server.terminate()
    server.wait()


def scroll_to_page(page):
    """As a reader would: the notebook shows a cell only when it comes near the screen."""
    cell = page.get_by_text("tg.explain(y)")
    page.mouse.move(700, 400)
    page.mouse.wheel(0, -100_000)
    for _ in range(100):
        page.wait_for_timeout(200)
        if cell.is_visible() and 0 < cell.bounding_box()["y"] < 450:
            return
        page.mouse.wheel(0, 300)
    pytest.fail("the cell never came into sight")


def test_a_notebook_that_is_not_trusted_shows_the_pictures_and_the_text(lab):
    page = lab("received", already_run=True)
    picture = page.locator(".jp-OutputArea img").first
    assert picture.get_attribute("src").startswith("data:image/png")
    assert picture.bounding_box()["width"] > 200
    assert page.get_by_alt_text("A film").evaluate("film => film.naturalWidth") > 500
    scroll_to_page(page)
    page.get_by_text("df/d(<x>) = 6").wait_for()
    assert page.locator(".jp-OutputArea iframe").count() == 0


def test_after_run_all_the_page_fills_its_frame_and_follows_the_theme(lab):
    page = lab("own")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    page.get_by_text(f"[{len(CELLS)}]:").wait_for()
    scroll_to_page(page)
    frame = page.locator(".jp-OutputArea iframe").element_handle().content_frame()
    frame.wait_for_function("document.querySelector('.n0')?.getBoundingClientRect().width > 90")
    assert "df/d(<x>) = 6" not in page.inner_text(".jp-Notebook")
    for theme, ground in (("Dark", "13, 17, 23"), ("Light", "255, 255, 255")):
        change = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
        page.evaluate(change, f"JupyterLab {theme}")
        frame.wait_for_function(
            f"getComputedStyle(document.body).backgroundColor == 'rgb({ground})'"
        )
