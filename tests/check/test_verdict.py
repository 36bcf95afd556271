"""What a report says once the slopes are measured: its fault, its table, and what it clears."""

import itertools

import numpy as np

import tinygrad_edu as tg

X = np.random.default_rng(0).normal(size=6)


def check(f, grad, *args):
    return tg.gradcheck(f, *args, grad=grad, raise_exception=False)


def test_a_wrong_verdict_waits_until_even_rare_randomness_is_ruled_out():
    calls = itertools.count(1)

    def f(x):
        return np.sum(np.sin(x)) + (next(calls) % 23 == 0)

    report = check(f, np.sin, X)
    assert report.verdict == "undecided" and "f is random" in str(report)


def test_a_change_that_rounding_swallows_whole_gets_no_verdict():
    report = check(lambda x: 1e9 + np.float32(x) ** 2 - 1e9, lambda x: 2 * x, 1.0)
    assert report.verdict == "undecided" and "swallowed" in str(report)


def test_the_fault_is_one_that_fits_every_wrong_argument():
    report = check(lambda a, b: np.sum(np.sin(a) + b**3), lambda a, b: (-np.cos(a), b**2), X, X)
    assert report.fault == "scale" and "a: the sign is flipped." in report.findings


def test_an_argument_that_could_not_be_measured_is_not_called_right():
    def f(wrong, faint, good):
        return np.sum(np.sin(wrong) + 1e-25 * np.sin(faint) + np.exp(good))

    def grad(wrong, faint, good):
        return -np.cos(wrong), -1e-25 * np.cos(faint), np.exp(good)

    assert "Right: good." in check(f, grad, X, X, X).findings


def test_the_table_starts_with_the_worst_entry():
    report = check(lambda x: np.sum(np.sin(x)), lambda x: np.cos(x) + [1, 6, 3, 2, 5, 4], X)
    assert [entry.name for entry in report.entries] == ["x[1]", "x[4]", "x[5]", "x[2]", "x[3]"]
