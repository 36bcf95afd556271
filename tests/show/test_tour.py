"""The tour notebook runs, and everything in it shows itself."""

import json

import pytest

from tests.helpers import ROOT, peer

TOUR = ROOT / "examples" / "tour.ipynb"


def test_the_tour_stores_no_output():
    assert not any(cell.get("outputs") for cell in json.loads(TOUR.read_bytes())["cells"])


@pytest.mark.slow
def test_the_tour_runs_and_shows_pages_pictures_tables_and_plots(tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # a notebook brings its own
    notebook = peer("nbformat").read(TOUR, as_version=4)
    peer("nbclient").execute(notebook, cwd=tmp_path, timeout=120)
    outputs = [x.get("data", {}) for cell in notebook.cells for x in cell.get("outputs", [])]
    pages = [x["text/html"] for x in outputs if "text/html" in x]
    assert sum(page.startswith("<iframe") for page in pages) == 2
    assert any("delta (rule)" in page for page in pages)
    assert any("wrong" in page.lower() for page in pages)
    assert sum("image/svg+xml" in x for x in outputs) == 3
    assert sum("image/png" in x for x in outputs) == 3 + 2  # the pictures again, and the plots
    assert any("image/gif" in page for page in pages)
    assert any("Vanishing gradients" in x.get("text/plain", "") for x in outputs)
