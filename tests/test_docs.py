"""The manual is tested: its code runs, and prints what it says."""

import re

import pytest

import tinygrad_edu as tg
from tests.helpers import ROOT

PUBLIC = {"tg": tg, "nn": tg.nn, "optim": tg.optim}

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A text block straight after a Python block is its output.
BLOCK = re.compile(
    r"^```python\n(.*?)^```\n(?:\s*^```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


@each_page
def test_code_runs_and_prints_the_output_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text(encoding="utf-8")):
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        if shown:
            assert lines(printed) == lines(shown)


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@each_page
def test_lines_quoted_from_the_source_are_there(page):
    source = "\n".join(
        path.read_text(encoding="utf-8") for path in ROOT.glob("tinygrad_edu/**/*.py")
    )
    quotes = re.findall(r"^```py\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.M)
    assert [
        quote for quote in quotes if " ".join(quote.split()) not in " ".join(source.split())
    ] == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [f"{prefix}.{name}" for prefix, module in PUBLIC.items() for name in module.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", reference)] == []
    listed = re.findall(r"`(tg|nn|optim)\.(\w+)", reference)
    assert [name for prefix, name in listed if name not in PUBLIC[prefix].__all__] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
