"""gradcheck where rounding meets a pole or the edge of the domain, and what a wrong one costs."""

import itertools

import numpy as np
import pytest

import tinygrad_edu as tg


def check(f, grad, x):
    return tg.gradcheck(f, x, grad=grad, raise_exception=False)


@pytest.mark.parametrize(("factor", "fault"), [(1, None), (-1, "sign"), (2, "scale")])
@pytest.mark.parametrize("power", [1, 12])
@pytest.mark.parametrize("offset", [100, 300, 1000])
def test_poles_nearby_are_not_taken_for_the_rounding_of_float32(offset, power, factor, fault):
    def energy(x):
        return np.sum(np.diff(x.astype(np.float32)) ** -power)

    def grad(x):
        push = power * np.diff(x.astype(np.float32)) ** (-power - 1)
        return factor * np.diff(push, prepend=0, append=0)

    report = check(energy, grad, np.float32([0, 1.05, 2.3]) + offset)
    assert (report.verdict, report.fault) == ("wrong" if fault else "right", fault)


@pytest.mark.parametrize(
    ("dtype", "tiny"),
    [(np.float32, 1e-8), (np.float32, 1.6e-11), (np.float64, 1e-17), (np.float64, 1e-22)],
)
def test_an_entry_too_near_the_edge_to_measure_gets_a_bar_that_holds_the_truth(dtype, tiny):
    def negentropy(p):
        return np.sum(p.astype(dtype) * np.log(p.astype(dtype)))

    p = np.array([tiny, 0.3, 0.7], dtype)
    report = check(negentropy, lambda p: -(np.log(p) + 1), p)
    assert report.fault == "sign"
    (entry,) = (entry for entry in report.entries if entry.name == "p[0]")
    assert abs(entry.measured - (np.log(tiny) + 1)) <= entry.error
    assert check(negentropy, lambda p: np.log(p) + 1, p).verdict != "wrong"


def test_a_function_that_is_smooth_up_to_its_edge_is_still_measured_sharply():
    def f(x):
        return np.sum(np.exp(x)) if x.min() >= 0 else np.nan

    report = check(f, lambda x: np.exp(x) * [1.0001, 1, 1], [1e-20, 0.3, 0.7])
    assert report.fault == "entries"


def test_a_large_gradient_that_is_wrong_throughout_takes_few_calls():
    calls = itertools.count()  # a list would be put back as it was

    def f(x):
        next(calls)
        return np.sum(np.sin(x))

    assert check(f, np.sin, np.random.default_rng(0).normal(size=1000)).fault == "other"
    assert 0 < next(calls) < 2500  # a full sample of 32 entries takes over 3000


@pytest.mark.parametrize(
    ("dtype", "logits"),
    [
        (np.float64, [1040.8, 948.9, 1008.3]),
        (np.float64, [32.5, 0, -9]),
        (np.float64, [100_026, 100_000, 99_990]),
        (np.float32, [15.5, 0, -9]),
        (np.float32, [112.9, 100, 90]),
    ],
)
def test_a_confident_softmax_whose_loss_rounds_to_zero_raises_no_alarm(dtype, logits):
    def loss(x):
        return np.logaddexp.reduce(x.astype(dtype)) - dtype(x[0])

    def grad(x):
        odds = np.exp(x - x.max())
        return odds / odds.sum() - [1, 0, 0]

    x = np.array(logits, dtype)
    assert check(loss, grad, x).verdict != "wrong"
    assert check(loss, lambda x: grad(x) + [1, 0, 0], x).verdict == "wrong"  # the label is left out


def test_a_real_jump_on_one_side_is_not_taken_for_rounding():
    assert check(lambda x: float(x > 0), lambda x: 1, -0.3).verdict == "wrong"
