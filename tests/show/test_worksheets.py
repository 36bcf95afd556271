"""Derivations saved as text, Markdown and LaTeX, with their answers and without."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import absent
from tests.show.reading import LABELS
from tests.show.test_derivation import TENSOR_CASES
from tinygrad_edu import Value, nn

AWKWARD = [
    *LABELS,
    r"\input{secret}",
    "50% & #1",
    "a_b_c^d~`",
    "x₁₂",
    "中é🙂ŷ",
    "}",
    "[a](b)",
    "_term0",
]


@pytest.fixture
def saved(tmp_path):
    def saved(y, suffix, **options):
        tg.explain(y).save(tmp_path / f"sheet{suffix}", **options)
        return (tmp_path / f"sheet{suffix}").read_text(encoding="utf-8")

    return saved


@pytest.fixture
def printed(saved, tmp_path):
    """The text of the PDF that LaTeX makes."""
    if not shutil.which("pdflatex") or not shutil.which("pdftotext"):
        absent("LaTeX is not on PATH: apt install texlive-latex-base lmodern poppler-utils")

    def printed(y, **options):
        saved(y, ".tex", **options)
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "sheet.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stdout[-1000:]
        text = subprocess.check_output(["pdftotext", "-raw", "sheet.pdf", "-"], cwd=tmp_path)
        return "".join(text.decode().split())

    return printed


def test_a_text_file_holds_what_is_printed(saved):
    y = Value(3.0, "Δ") ** 2
    assert saved(y, ".txt") == f"{tg.explain(y)}\n"


@pytest.mark.parametrize("suffix", [".txt", ".md", ".tex", ".html"])
def test_a_worksheet_has_the_givens_and_none_of_the_answers(saved, suffix):
    a, b = Value(1.237, "a"), Value([0.7919, 5], "b")
    y = np.sin(a * b[0]) * a
    answers = set(re.findall(r"\d\.\d{4}\b", str(tg.explain(y)))) - {"0.7919"}
    key, sheet = saved(y, suffix), saved(y, suffix, blank=True)
    assert len(answers) >= 4 and all(x in key and x not in sheet for x in answers)
    assert "1.237" in sheet and "0.7919" in sheet and "sin" in sheet
    assert "cos" in key and "cos" not in sheet  # finding the rule is part of the exercise


@pytest.mark.parametrize(
    ("f", "tex"),
    [
        (lambda a, b: a / b, r"f = a / b = 2 / \left(-3\right) = -0.6667"),
        (lambda a, b: b**2, r"f = b^{2} = \left(-3\right)^{2} = 9"),
        (lambda a, b: a - b, r"f = a - b = 2 - \left(-3\right) = 5"),
        (lambda a, b: a * 1e-9, r"= 2 \times 10^{-9}"),
        (lambda a, b: a / 2e-9, r"= 2 / \left(2 \times 10^{-9}\right) ="),
        (lambda a, b: a**b, r"= a^{b} = 2^{\left(-3\right)} = 0.125"),
        (lambda a, b: (a * np.eye(2) @ np.eye(2)).sum(), r"v_{2} = v_{1} ~ c_{1}"),
        (lambda a, b: np.tanh(a), r"\frac{\partial f}{\partial f} \cdot \left(1 - f^{2}\right)"),
        (lambda a, b: (a * np.eye(2)).sum(), r"\begin{bmatrix} 2 & 0 \cr 0 & 2 \end{bmatrix}"),
        (lambda a, b: (a * np.ones(2) * [3, 4]).sum(), r"v_{2} = v_{1} \odot c_{2}"),
        (lambda a, b: (a * np.ones(2)).sum(), r"v_{1} = a \cdot c_{1}"),
        (lambda a, b: nn.mse(a * np.ones(2), [0, 1]), r"= 1 \cdot 2 / 2 \cdot \left(\begin"),
    ],
)
def test_formulas_are_typeset_as_a_textbook_would(saved, f, tex):
    y = f(Value(2.0, "a"), Value(-3.0, "b"))
    assert tex in saved(y, ".md") and tex in saved(y, ".tex")


def test_a_worksheet_does_not_give_away_a_nan(saved):
    y = np.sqrt(Value(0.0, "x")) ** 2
    assert "NaN" in saved(y, ".txt") and "NaN" not in saved(y, ".txt", blank=True)


def test_a_matrix_product_beside_another_product_keeps_its_sign(saved):
    op = tg.Op("double", lambda x: 2 * x, lambda g, y, x: g * (x @ x))
    assert r"\odot \left(x \mathbin{@} x\right)" in saved(op(Value(np.eye(2), "x")).sum(), ".md")


def test_two_names_are_never_typeset_alike(saved):
    lines = saved(Value(1.0, "w1") * Value(2.0, "w_1"), ".md").split("\n\n")
    assert lines[1].split("=")[0] != lines[2].split("=")[0]


def awkward():
    op = tg.Op(
        r"<b>50% (\stop $", lambda x, mode: np.exp(x), lambda g, y, x, mode: g * np.exp(np.array(x))
    )
    return op(sum(Value(0.01, label) for label in AWKWARD), mode="a**(b")


def test_awkward_labels_bring_no_markup_into_markdown(saved):
    text = saved(awkward(), ".md")
    assert not re.search(r"[<>`|*]|\]\(|\\input|\\stop", text)
    assert all(line.replace(r"\$", "").count("$") % 2 == 0 for line in text.splitlines())


@pytest.mark.parametrize("blank", [False, True])
def test_latex_compiles_and_prints_awkward_labels_as_typed(printed, blank):
    text = printed(awkward(), blank=blank)
    for label in ("<script>", r"\input{secret}", "50%&#1", "${x}", "[a](b)", "[U+4E2D]é"):
        assert label in text
    assert "∂f" in text


def test_a_typeset_worksheet_comes_with_a_picture_that_gives_nothing_away(printed, saved, tmp_path):
    import pygraphviz  # noqa: F401  Without it, a worksheet only warns.

    y = np.sin(Value(1.237, "a"))
    assert "grad" not in printed(y) and not list(tmp_path.glob("*-graph.*"))
    text = printed(y, blank=True)
    assert "data1.237" in text and text.count("grad____") == 2 and "0.94" not in text
    assert saved(y, ".md", blank=True).startswith("![The graph](sheet-graph.svg)")
    assert "data ____" in (tmp_path / "sheet-graph.svg").read_text(encoding="utf-8")


def test_without_graphviz_a_worksheet_has_no_picture_and_says_so(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.warns(UserWarning, match="sheet.tex is saved without its picture"):
        assert "includegraphics" not in saved(Value(2.0) * 3, ".tex", blank=True)


def test_latex_compiles_for_every_kind_of_formula(printed):
    a, b = Value(np.arange(1, 7).reshape(2, 3) / 5, "a"), Value([0.6, 1.1, 1.4], "b")
    large = Value(np.full((20, 20), np.inf)).max() + Value(np.ones((2, 2, 10))).sum()
    text = printed(sum(case(a, b).sum() for case in TENSOR_CASES.values()) + large)
    assert "einsum" in text and "400numbers,allinf" in text


def test_the_key_of_a_network_passes_the_marking_under_the_names_that_it_prints():
    loss = nn.mse(nn.MLP([2, 2, 1], rng=0)([[0, 1], [1, 1]]), [[1], [0]])
    on_one_line = re.sub(r"\n +\[", " [", str(tg.explain(loss)))
    answers = {
        name: eval(x) for name, x in re.findall(r"df/d([\w.]+) = (\[.*\]), shape", on_one_line)
    }
    assert {"v1", "layers.0.weight"} < answers.keys()
    assert set(tg.check_steps(loss, answers, digits=4).steps.values()) == {"right"}
