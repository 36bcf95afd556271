"""What kind of mistake a wrong gradient is said to be."""

import numpy as np
import pytest

import tinygrad_edu as tg

rng = np.random.default_rng(0)
X, W, V = (rng.normal(size=shape) for shape in [(7, 3), (3, 4), (3, 4)])


def spoiled(spoil, x=W):
    def grad(theta):
        return spoil(np.cos(theta), theta)

    return tg.gradcheck(lambda theta: np.sin(theta).sum(), x, grad=grad, raise_exception=False)


@pytest.mark.parametrize("other", [V, V[0], V.T])
def test_gradients_in_the_wrong_order_are_swapped(other):
    def f(a, b, c):
        return np.sin(a).sum() * np.exp(b).sum() + c

    def grad(a, b, c):
        return np.sin(a).sum() * np.exp(b), np.cos(a) * np.exp(b).sum(), 1

    report = tg.gradcheck(f, W, other, 1.0, grad=grad, raise_exception=False)
    assert report.fault == "swapped" and "a: this is the gradient for b." in str(report)


def test_two_transposes_are_not_taken_for_a_swap():
    report = tg.gradcheck(
        lambda a, b: np.trace(a @ b), W, V.T, grad=lambda a, b: (b, a), raise_exception=False
    )
    assert report.fault == "shape"


@pytest.mark.parametrize("x", [W, rng.normal(size=(30, 20))], ids=["few", "many"])
def test_a_penalty_is_named_with_its_size_and_does_not_hide_a_factor(x):
    report = spoiled(lambda g, x: g - 0.003 * x, x)
    assert report.fault == "penalty" and "-0.003 times the argument" in str(report)
    report = spoiled(lambda g, x: 5 * g + 0.003 * x, x)
    assert report.fault == "scale" and "5 times the true one" in str(report)


@pytest.mark.parametrize("x", [W[0, :3], np.array([0, 0, 0, 0, 1.0])])
def test_a_penalty_is_not_guessed_from_three_entries_or_fewer(x):
    assert spoiled(lambda g, x: g + x / 10, x).fault in ("entries", "other")


@pytest.mark.parametrize(
    ("shape", "where", "text"),
    [
        (26, np.s_[4:16], "theta[4:16]"),
        ((5, 6), np.s_[2], "theta[2, :]"),
        ((5, 6), np.s_[:, 5], "theta[:, 5]"),
        (3000, np.s_[700:900], "theta[700:900]"),
        ((40, 50), np.s_[:, 17], "theta[:, 17]"),
        (26, [1, 2, 9, 20], None),
        (3000, [5, 900, 901, 2000], None),
    ],
)
def test_wrong_entries_that_fill_a_block_are_named_so(shape, where, text):
    def spoil(g, x):
        g[where] *= 1.5
        return g

    report = str(spoiled(spoil, np.random.default_rng(1).normal(size=shape)))
    assert f"They fill {text}." in report if text else "They fill" not in report


@pytest.mark.parametrize(("factor", "is_guessed"), [(7, True), (9, False)])
def test_the_batch_size_is_guessed_only_if_an_array_is_that_long(factor, is_guessed):
    def grad(w):
        return factor * X.T @ np.cos(X @ w)

    report = tg.gradcheck(lambda w: np.sin(X @ w).sum(), W, grad=grad, raise_exception=False)
    assert report.fault == "scale" and ("batch size" in str(report)) == is_guessed
