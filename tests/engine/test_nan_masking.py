"""What selection leaves out contributes nothing. Any other NaN is reported, once."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value, nn

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in")  # NumPy's, in the forward pass

root = Op("root", lambda x: x**0.5, lambda g, y, x: g * 0.5 / y)
reversed_root = Op("reversed_root", lambda x: np.sqrt(x)[::-1], lambda g, y, x: (g / (2 * y))[::-1])


def by_backward(f, x):
    leaf = Value(x)
    f(leaf).backward()
    return leaf.grad


def by_compile(f, x):
    leaf = Value(x)
    tg.compile(lambda: f(leaf))()
    return leaf.grad


def by_jvp(f, x):
    return [tg.jvp(f, (x,), (tangent,))[1] for tangent in np.eye(len(x))]


REVERSE = [
    by_backward,
    by_compile,
    lambda f, x: tg.grad(f)(x),
    lambda f, x: tg.grad(f)(Value(x)).data,
]


@pytest.mark.parametrize("gradient", [*REVERSE, by_jvp])
@pytest.mark.parametrize(
    "f, x, expected",
    [
        (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [-1.0, 0.0, 1.0], [0, 0, 1]),
        (lambda x: root(x)[2], [-1.0, 0.0, 4.0], [0, 0, 0.25]),
        (lambda x: np.sqrt(nn.relu(x)).sum(), [-1.0, 4.0], [0, 0.25]),
        (lambda x: nn.relu(np.sqrt(x) - 1).sum(), [0.0, 4.0], [0, 0.25]),
        (lambda x: np.log(x).max(), [0.0, 2.0], [0, 0.5]),
        (lambda x: (x[0] / np.array([0.0, 2.0]))[1] + x[1], [1.0, 1.0], [0.5, 1]),
        (lambda x: np.stack([np.sqrt(x[0]), x[1] * x[0]])[1], [0.0, 3.0], [3, 0]),
        (lambda x: np.exp(1 / x).reshape(2, 1).T.sum(axis=0)[1], [0.0, 1.0], [0, -np.e]),
    ],
)
def test_an_entry_that_was_left_out_contributes_nothing(f, x, expected, gradient):
    assert gradient(f, x) == pytest.approx(expected)


def test_a_zero_in_the_seed_leaves_an_entry_out():
    x = Value([0.0, 4.0])
    np.sqrt(x).backward([0, 1])
    assert x.grad.tolist() == [0, 0.25]


def test_an_op_that_moves_entries_is_not_mistaken_for_an_elementwise_one():
    with pytest.warns(RuntimeWarning, match="reversed_root"):
        grad = by_backward(lambda x: reversed_root(x)[1], [-1.0, 4.0])
    assert np.isnan(grad[0])


@pytest.mark.parametrize("gradient", REVERSE)
@pytest.mark.parametrize(
    "f, x, words",
    [
        (lambda x: (np.cbrt(x) ** 3).sum(), [1.0, 0.0], r"cbrt\(0.0\), at entry \[1\]"),
        (lambda x: (0 * np.log(x)).sum(), [0.0], r"log\(0.0\)"),
        (lambda x: np.sin(np.log(x)).sum(), [-2.0], r"came from log\(-2.0\)"),
        (lambda x: nn.relu(np.sqrt(x)).sum(), [-2.0], r"sqrt\(-2.0\)"),
        (lambda x: np.log(1 + np.exp(x)).sum(), [800.0], r"exp\(800.0\).*nn.softplus"),
        (lambda x: (np.sqrt(x) - np.sqrt(x)).sum(), [0.0], "opposite sign"),
    ],
)
def test_any_other_nan_stays_and_one_warning_says_where_it_was_born(f, x, words, gradient):
    with pytest.warns(RuntimeWarning, match=words) as caught:
        assert np.isnan(gradient(f, x)[-1])
    assert sum("gradient is NaN" in str(warning.message) for warning in caught) == 1


def test_the_warning_points_at_the_users_line():
    with pytest.warns(RuntimeWarning) as caught:
        (np.sqrt(Value(0.0)) ** 2).backward()
    assert [warning.filename for warning in caught] == [__file__]
