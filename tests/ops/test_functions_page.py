"""docs/functions.md lists what the code has, no more and no less."""

import operator
import re

import numpy as np
import pytest
from scipy import special

from tests.helpers import ROOT
from tinygrad_edu import Value, ops

PAGE = (ROOT / "docs" / "functions.md").read_text(encoding="utf-8")


def table(heading):
    """For each row of the table under `heading`, the pieces of code in it."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [re.findall("`(.+?)`", row) for row in rows]


def names(heading):
    return {name for row in table(heading) for name in row}


@pytest.mark.parametrize(
    ("heading", "functions"),
    [
        ("Functions with a gradient", ops.DIFFERENTIABLE),
        ("Functions without one", [*ops.NON_DIFFERENTIABLE, *ops.ABOUT_LAYOUT]),
    ],
)
def test_the_functions_listed_are_those_that_accept_a_value(heading, functions):
    too_new = set() if hasattr(np, "unstack") else {"unstack"}
    assert {operator.attrgetter(name)(np) for name in names(heading) - too_new} == set(functions)


def test_the_special_functions_listed_are_those_that_accept_a_value():
    ufuncs = {f for f in ops.special_functions() if isinstance(f, np.ufunc)}
    assert {getattr(special, name) for name in names("SciPy's special functions")} == ufuncs


def test_the_methods_listed_are_those_of_a_value():
    v = Value([[1.0]])  # PyTorch's spellings are there only to raise, so hasattr leaves them out
    assert names("Methods") == {name for name in dir(v) if name[0] != "_" and hasattr(v, name)}


@pytest.mark.parametrize("row", table("At kinks and ties"), ids=operator.itemgetter(0))
def test_the_gradient_at_a_kink_is_the_one_shown(row):
    code, point, gradient, *_ = row
    x = Value(eval(point))
    with np.errstate(invalid="ignore"):
        eval(code, {"np": np, "x": x}).sum().backward()
    assert x.grad.tolist() == eval(gradient)
