"""gradcheck on a NumPy function and its NumPy gradient. Each true gradient is from calculus."""

import pickle

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from benchmarks.checkers import awkward, cases, ordinary, summed
from tests.helpers import example

X = np.random.default_rng(0).normal(size=6)


def check(f, grad, *args):
    return tg.gradcheck(f, *args, grad=grad, raise_exception=False)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def positive_sqrt(x):
    if np.any(x <= 0):
        raise ValueError("outside the domain")
    return np.sqrt(x)


@pytest.mark.parametrize("family", [ordinary, awkward])
def test_right_gradients_pass_and_wrong_ones_are_named(family):
    for name, f, grad, x, fault in cases(family, seeds=[7]):
        report = check(f, grad, x)
        assert (name, report.verdict) == (name, "wrong" if fault else "right")
        assert (name, report.fault) == (name, fault)


TRAPS = {
    "hidden offset": summed(lambda x: (np.sin(x) + 1e9) - 1e9, np.cos, X),
    "float16 beside float64": summed(
        lambda x: np.float64(np.float16(x)) + x**2, lambda x: 1 + 2 * x, 2 + X / 4
    ),
    "faint ripple": summed(
        lambda x: x**2 + np.sin(2e6 * x) / 2e6, lambda x: 2 * x + np.cos(2e6 * x), X
    ),
    "near jumps": summed(lambda x: np.floor(x) + x**2, lambda x: 2 * x, 3 + X * 1e-8),
    "raises past the edge": summed(positive_sqrt, lambda x: 0.5 / np.sqrt(x), [1e-9, 1, 2]),
    "on the edge": summed(lambda x: x**1.5, lambda x: 1.5 * x**0.5, [0, 1, 2]),
    "loss of digits": summed(lambda x: np.exp(x) - 1, np.exp, 1e-15 * X),
    "gradient rounded as 1": summed(
        lambda x: np.logaddexp(0, -x), lambda x: sigmoid(x) - 1, 28 + X
    ),
    "float32 gradient": summed(np.sin, lambda x: np.float64(np.cos(np.float32(x))), 30 * X),
    "poles of every height": summed(
        np.tan, lambda x: np.cos(x) ** -2, np.pi / 2 + 0.1 ** (1 + 2 * np.arange(5))
    ),
    "at zero": summed(np.sin, np.cos, np.zeros(3)),
    "gradient of 1e-30": summed(lambda x: 1e-30 * np.sin(x), lambda x: 1e-30 * np.cos(x), X),
    "gradient of 1e290": summed(np.exp, np.exp, 670 + X),
}


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_raises_no_alarm_and_hides_no_bug(name):
    f, grad, x = TRAPS[name]
    assert check(f, grad, x).verdict == "right"
    assert check(f, lambda x: -grad(x), x).verdict == "wrong"


@pytest.mark.parametrize("seed", range(4))
def test_rounding_that_builds_up_in_a_running_sum_is_measured(seed):
    t = np.random.default_rng(seed).normal(size=20_000)

    def f(x):
        return np.cumsum(100 + np.sin(x + t))[-1]

    assert check(f, lambda x: np.cos(x + t).sum(), 0.3)
    assert check(f, lambda x: np.cos(x + t).sum() * 1.0001, 0.3).fault == "scale"


@pytest.mark.parametrize("distance", [0, 1e-16, 1e-13])
def test_a_gradient_that_rounds_to_nothing_at_a_minimum_is_right(distance):
    assert check(*summed(lambda x: 5 + (x - X) ** 2, lambda x: 2 * (x - X), X + distance))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gradient_whose_opposite_would_pass_is_undecided(sign):
    confident = summed(lambda x: -np.log(sigmoid(x)), lambda x: -sign * sigmoid(-x), 60 + X)
    saturated = summed(np.tanh, lambda x: sign * (1 - np.tanh(x) ** 2), [18.0, 18.5])
    assert check(*confident).verdict == check(*saturated).verdict == "undecided"


@pytest.mark.parametrize("seed", [1, 3])
def test_kinks_that_float32_hides_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(300, 12)), rng.normal(size=300), rng.normal(size=300) ** 5 / 100

    def f(x):
        return np.float32(100 + c @ np.maximum(a @ x + b, 0))

    assert check(f, lambda x: (c * (a @ x + b > 0)) @ a, rng.normal(size=12) / 3).verdict != "wrong"


@pytest.mark.parametrize(
    ("dtype", "passes", "fails"), [(np.float64, 5e-8, 3e-7), (np.float32, 5e-6, 3e-5)]
)
def test_the_tolerance_is_relative_to_each_entry(dtype, passes, fails):
    x = np.array([0.1, 2, 4], dtype)
    assert check(*summed(np.exp, lambda x: np.exp(x) * [1 + passes, 1, 1], x))
    assert check(*summed(np.exp, lambda x: np.exp(x) * [1 + fails, 1, 1], x)).fault == "entries"


def test_an_error_of_twice_the_stated_precision_is_found():
    def f(x):
        return 1e10 + np.sum(np.exp(x))

    precision = check(f, np.exp, X).precision
    assert 1e-7 < precision < 1e-2
    assert check(f, lambda x: np.exp(x) * (1 + 2 * precision), X).verdict == "wrong"


@pytest.mark.parametrize(("claim", "is_right"), [(0, 1), (0.3, 1), (1, 1), (1.01, 0), (np.nan, 0)])
def test_on_a_kink_a_slope_between_the_one_sided_ones_is_right(claim, is_right):
    report = check(lambda x: max(x, 0), lambda x: claim, 0.0)
    assert report.verdict == ("right" if is_right else "wrong")
    assert "kink at x" in str(report) and "from 0 to 1" in str(report)


def test_near_a_kink_only_the_true_side_is_right():
    assert check(lambda x: max(x, 0), lambda x: 0.5, 1e-9).verdict == "wrong"


def test_many_kinks_do_not_hide_a_wrong_entry():
    x = np.resize([0.0, 1.0, -2.0], 300)
    assert check(*summed(np.abs, np.sign, x))
    report = check(*summed(np.abs, lambda x: np.sign(x) * (1 + (np.arange(300) == 100) / 100), x))
    assert [entry.name for entry in report.entries] == ["x[100]"]


def test_a_small_wrong_entry_among_many_large_ones_is_located():
    x = np.random.default_rng(0).uniform(1, 2, (100, 200))
    x[:50] /= 1e4
    bug = np.ones(x.shape)
    bug[12, 34] = 1.01
    report = check(*summed(np.square, lambda x: 2 * x * bug, x))
    assert (report.fault, report.entries[0].name) == ("entries", "x[12, 34]")
    assert "Checked all 20,000 entries" in str(report)


@pytest.mark.parametrize(
    ("f", "grad", "x", "reason"),
    [
        (lambda x, rng=np.random.default_rng(0): x * rng.random(), np.sign, 1.0, "random"),  # noqa: B008
        (lambda x: 1e20 + np.sin(x), np.cos, 1.0, "Rounding drowns"),
        (lambda x: 1e20 + np.sin(x) - 1e20, np.cos, 1.0, "does not change"),
        (np.sqrt, lambda x: 0.5 / np.sqrt(x), 0.0, "infinitely steep"),
        (np.log, np.reciprocal, -1.0, "not finite"),
    ],
)
def test_what_cannot_be_measured_is_undecided_with_the_reason(f, grad, x, reason):
    with pytest.raises(tg.GradientError, match=reason) as caught:
        tg.gradcheck(f, x, grad=grad)
    assert (caught.value.report.verdict, caught.value.report.fault) == ("undecided", None)


@pytest.mark.parametrize(
    ("spoil", "fault", "hint"),
    [
        (lambda g: g.T, "shape", "Transpose it"),
        (lambda g: np.stack([g, g]), "shape", "sum its gradient"),
        (lambda g: g.T.reshape(2, 3), "transpose", "transposed"),
        (lambda g: g / 2, "scale", "0.5 times the true one.\n"),
        (lambda g: g * 6, "scale", "6 times the true one.\n"),
        (lambda g: g * [1, 1, 0], "entries", "They fill x[:, 2]"),
        (lambda g: g * [1, 1, np.nan], "entries", "They fill x[:, 2]"),
        (lambda g: g * 0, "other", "zero throughout"),
    ],
)
def test_the_pattern_is_named(spoil, fault, hint):
    report = check(*summed(np.sin, lambda x: spoil(np.cos(x)), X.reshape(2, 3)))
    assert report.fault == fault and hint in str(report)


def test_a_gradient_that_is_never_cleared_is_undecided_and_a_random_one_is_wrong():
    total, rng = np.zeros(X.shape), np.random.default_rng(0)
    report = check(*summed(np.sin, lambda x: np.add(total, np.cos(x), out=total), X))
    assert report.verdict == "undecided" and "Clear its buffer" in str(report)
    assert check(*summed(np.sin, lambda x: np.cos(x) * rng.random(6), X)).verdict == "wrong"


def test_the_wrong_argument_is_named():
    def f(weights, bias):
        return np.sum(weights["w"] ** 2) * bias

    def grad(weights, bias):
        return {"w": -2 * weights["w"] * bias}, np.sum(weights["w"] ** 2)

    assert "weights['w']: the sign is flipped.\nRight: bias." in str(check(f, grad, {"w": X}, 3))


@pytest.mark.parametrize("x", [[1, 2], np.arange(2), np.float32([1, 2]), pd.Series([1, 2]), 3, [3]])
def test_data_is_taken_as_users_type_it(x):
    assert check(*summed(np.square, lambda x: 2 * x, x))
    assert check(*summed(np.square, lambda x: (2 * x,), x))


def test_functions_may_overwrite_their_argument():
    x = X.copy()
    assert check(lambda x: np.exp(x, out=x).sum(), lambda x: np.exp(x, out=x), x)
    assert np.array_equal(x, X)


def test_the_same_call_gives_the_same_report():
    case = summed(np.sin, np.sin, np.linspace(0, 1, 500))
    assert check(*case) == check(*case)


def test_a_failure_is_an_assertion_error_that_shows_both_numbers():
    with pytest.raises(AssertionError, match=r"x +3 +6 ") as caught:
        tg.gradcheck(lambda x: x**2, 3, grad=lambda x: x)
    assert pickle.loads(pickle.dumps(caught.value)).report == caught.value.report
    assert not caught.value.report


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((np.sin, X), {"grad": np.cos}, "must return one number"),
        ((np.sum, X), {"grad": X}, "grad must be a function"),
        ((np.sum, X), {"grad": lambda x: None}, "the gradient for a: expected real"),
        ((np.sum, X), {"grad": np.ones_like, "order": 2}, "cannot go with grad="),
        ((np.sum, X), {"order": 3}, "Write 1 or 2"),
        ((np.sum, "text"), {}, "expected real numbers"),
        ((np.sum,), {}, "nothing to check"),
        ((lambda x: None, X), {}, "f returned None"),
        ((tg.Value(1.0),), {}, "Pass a function"),
        ((np.sum, X), {"wrt": tg.Value(1.0)}, "f takes no argument"),
        ((lambda: 0,), {"wrt": X}, "not a Module or a Value"),
        ((lambda: 0,), {"wrt": 2 * tg.Value(1.0)}, "computed from other Values"),
    ],
)
def test_a_call_that_makes_no_sense_is_refused(args, options, message):
    with pytest.raises((TypeError, ValueError), match=f"gradcheck.*{message}"):
        tg.gradcheck(*args, **options)


def test_the_example_names_its_five_bugs():
    names = example("five_bugs.py")
    assert names["check"]()
    assert {bug: names["check"](bug).fault for bug in names["BUGS"]} == names["BUGS"]


def test_no_one_step_suits_all_the_functions_in_the_figure(tmp_path):
    names = example("step_size.py")
    errors = [names["relative_error"](*f, names["STEPS"]) for f in names["FUNCTIONS"].values()]
    assert np.all(np.nanmin(errors, axis=1) < 1e-4)
    assert not np.all(np.less(errors, 0.1), axis=0).any()
    names["draw"](tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_gradient_that_overflows_in_the_float32_it_was_given_is_not_right():
    def slope(x):
        return np.exp(x) / (1 + np.exp(x))

    def softplus(x):
        return np.logaddexp(0, x)

    op, x = tg.Op("softplus", softplus, lambda g, y, x: g * slope(x)), np.float32([1, 100])
    for report in (
        tg.gradcheck(lambda x: softplus(x).sum(), x, grad=slope, raise_exception=False),
        tg.gradcheck(op, x, raise_exception=False),
    ):
        assert report.verdict == "undecided" and "it gives nan" in report.findings[0]
    assert tg.gradcheck(op, x.astype(float)) and tg.gradcheck(op, x / 2)


@pytest.mark.parametrize("is_stable", [True, False])
def test_a_gradient_that_cancels_in_float32_is_not_right(is_stable):
    def grad(x):
        variance = x.var() if is_stable else (x**2).mean() - x.mean() ** 2
        return (x - x.mean()) / variance

    x = np.float32(1000 + np.random.default_rng(1).normal(0, 0.5, 8))
    report = tg.gradcheck(lambda x: 4 * np.log(x.var()), x, grad=grad, raise_exception=False)
    assert report.verdict == ("right" if is_stable else "undecided")
