"""When a hand-written gradient is wrong, gradcheck names its first wrong step, or none."""

import sys

import numpy as np
import pytest

import tinygrad_edu as tg
import tinygrad_edu.numpy as tnp
from tests.check.staged import LAYERS, SLIPS

rng = np.random.default_rng(0)
X, Y, W, V = (rng.normal(size=shape) for shape in [(5, 3), (5, 3), (3, 3), (3, 3)])


def check(*args, **options):
    return tg.gradcheck(*args, **options, raise_exception=False)


@pytest.mark.parametrize("name", LAYERS)
def test_a_backward_pass_with_no_slip_is_right(name):
    report = LAYERS[name].check()
    assert report and report.first_wrong is None


@pytest.mark.slow
def test_nine_planted_slips_in_ten_are_named_and_none_wrongly():
    named = 0
    for name, step, old, new in SLIPS:
        report = LAYERS[name].check(old, new)
        assert report.verdict == "wrong" and report.first_wrong in (step, None), (name, new)
        named += report.first_wrong == step
    assert named >= 0.9 * len(SLIPS)


@pytest.mark.parametrize("name", LAYERS)
def test_the_line_of_a_slip_is_quoted(name):
    step, old, new = LAYERS[name].slips[0]
    report = LAYERS[name].check(old, new)
    assert report.first_wrong == step
    assert any(new in line for line in report.findings if line.startswith("  line "))


def test_what_lies_above_a_slip_is_right_and_what_lies_below_follows():
    report = LAYERS["batch_norm"].check("dxmu += ", "dxmu = ")
    assert "A share is missing" in str(report)
    assert [name for name, mark in report.steps.items() if mark != "right"] == ["xmu", "mu", "x"]
    assert report.steps["x"] == report.steps["mu"] == "follows"
    assert "over axis 0" in str(LAYERS["batch_norm"].check("xmu).sum(0) /", "xmu) /"))


def two_layers(w, v, x, slip):
    """It divides by the batch size late, and keeps the gradient before the ReLU in dhidden."""
    hidden = np.maximum(0, x.dot(w))
    out = hidden @ v
    loss = np.sum((out - Y) ** 2) / 10
    dout = out - Y
    dv = hidden.T @ dout / (1 if slip in ("v", "out") else 5)
    dhidden = dout @ v.T
    dhidden[hidden > 0 if slip == "hidden" else hidden <= 0] = 0
    dw = (X.T if slip != "w" else Y.T) @ dhidden / (1 if slip == "out" else 5)
    return loss, (dw, dv)


@pytest.mark.parametrize("slip", ["w", "v", "hidden", "out"])
def test_a_step_that_a_later_one_makes_up_for_is_not_the_fault(slip):
    assert check(two_layers, W, V, X, slip, grad=True, argnums=(0, 1)).first_wrong == slip


def test_of_two_slips_the_first_is_named():
    layer = LAYERS["batch_norm"]
    old = "0.5 * dstd / std\n        dxmu = dxhat / std\n"
    for dvar in ["-dstd / std", "dstd / std**2"]:
        assert layer.check(old, f"{dvar}\n        dxmu = dxhat\n").first_wrong == "var"
    old = "dxmu.sum(0)\n        dx = dxmu + dmu / n"
    assert layer.check(f"-{old}", "dxmu.sum(0)\n        dx = dxmu + dmu").first_wrong == "mu"


def test_a_plain_models_own_arrays_are_followed_and_put_back():
    class Model:
        w = None

        def loss(self):
            self.h = np.tanh(X.dot(self.w))
            return np.sum(self.h**3)

        def gradient(self):
            dh = 3 * self.h
            return X.T @ (dh * (1 - self.h**2))

    model = Model()
    model.w = held = W.copy()
    tracer = sys.gettrace()
    assert check(model.loss, wrt=held, grad=model.gradient).first_wrong == "h"
    assert vars(model).keys() == {"w"} and model.w is held and sys.gettrace() is tracer
    assert type(X) is np.ndarray


def in_a_loop(w):
    states = [X]
    for _ in range(3):
        h = np.tanh(states[-1] @ w)
        states.append(h)
    dw, dstate = np.zeros_like(w), 2 * h
    for t in (2, 1, 0):
        dh = dstate * 1
        dz = dh * (1 + states[t + 1] ** 2)
        dw += states[t].T @ dz
        dstate = dz @ w.T
    return np.sum(h**2), dw


def through_an_alias(w):
    z = X @ w
    h = np.tanh(z)
    dh = 2 * h
    dz = dh
    dz *= 1 + h**2
    return np.sum(h**2), X.T @ dz


def with_no_values(w):
    h = np.asarray(X @ w)
    dh = h
    return np.sum(h**2), X.T @ dh


def otherwise_on_values(w):
    h = X @ w * (1 if isinstance(w, np.ndarray) else 2)
    dh = 2 * h
    return np.sum(h**2), Y.T @ dh


def with_a_factor_left_over(w):
    error = X @ w - Y
    derror = error
    return np.mean(error**2), X.T @ derror / error.size  # which line should have had the 2?


@pytest.mark.parametrize(
    "f", [in_a_loop, with_no_values, otherwise_on_values, with_a_factor_left_over]
)
def test_where_no_step_can_be_told_for_sure_the_verdict_stands_alone(f):
    report = check(f, W, grad=True)
    assert (report.verdict, report.first_wrong) == ("wrong", None)


def test_a_gradient_that_is_kept_in_a_dict_has_its_own_line_quoted():
    def f(p):
        grads = {}
        grads["w"] = p["v"]
        grads["v"] = 2 * p["w"]
        return np.sum(p["w"] * p["v"]), grads

    lines = [x for x in check(f, {"w": W, "v": V}, grad=True).findings if x.startswith("  line")]
    assert len(lines) == 1 and lines[0].endswith('grads["v"] = 2 * p["w"]')


def test_a_temporary_that_only_shares_its_name_with_a_forward_variable_is_quoted():
    def f(w):
        error = X @ w - Y
        return np.sum(error**2)

    def grad(w):
        error = Y - X @ w
        return 2 * X.T @ error

    assert "error = Y - X @ w" in str(check(f, W, grad=grad))


def into_zeros(w):
    z = np.zeros((5, 3))
    for i in range(5):
        z[i] = X[i].dot(w)
    dz = np.sin(z)
    return np.sum(np.sin(z)), X.T @ dz


def with_shifted_names(w):
    z = X @ w
    square = z**2
    mean = square.mean(0)
    dmean = np.ones((5, 3)) * np.cos(mean) / 5  # the gradient at square
    dz = -2 * z * dmean
    return np.sum(np.sin(mean)), X.T @ dz


def with_a_local_derivative(w):
    h = np.tanh(X @ w)
    dh = 1 - h**2  # the slope of h, and not the gradient at h
    dz = h * dh
    return np.sum(h**3), X.T @ dz


@pytest.mark.parametrize(
    ("f", "step", "line"),
    [
        (through_an_alias, "z", "dz *= 1 + h**2"),
        (into_zeros, "z", "dz = np.sin(z)"),
        (with_shifted_names, "z", "dz = -2 * z"),
        (with_a_local_derivative, "w", "dz = h * dh"),
    ],
)
def test_the_slip_is_found_in_code_as_students_write_it(f, step, line):
    report = check(f, W, grad=True)
    assert report.first_wrong == step and line in str(report)
    assert np is sys.modules["numpy"]


@pytest.mark.parametrize(("slip", "line"), [("p", "dp[t] = "), ("alpha", "dalpha[t - 1] += ")])
def test_an_array_that_is_read_while_it_is_filled_is_not_marked(slip, line):
    def forward(x):
        p = np.exp(x)
        alpha = np.zeros(3)
        alpha[0] = p[0]
        for t in (1, 2):
            alpha[t] = alpha[t - 1] * p[t]
        return -np.log(alpha[2]), (p, alpha)

    def backward(dout, cache):
        p, alpha = cache
        dalpha, dp = np.array([0, 0, -dout / alpha[2]]), np.zeros(3)
        for t in (2, 1):
            dp[t] = dalpha[t] * alpha[t - 1] * (2 if slip == "p" else 1)
            dalpha[t - 1] += dalpha[t] * p[t] * (2 if slip == "alpha" else 1)
        dp[0] = dalpha[0]
        return dp * p

    report = check(forward, [0.1, 0.2, 0.3], backward=backward)
    assert report.steps == {"p": "wrong", "x": "follows"} and line in str(report)


def test_a_slip_in_a_loop_has_its_line_quoted_and_the_reason_that_no_step_is_named():
    text = str(check(in_a_loop, W, grad=True))
    assert "dh cannot be marked" in text and "dz = dh * (1 + " in text


def test_zeros_from_the_numpy_of_this_package_can_be_filled_too():
    def f(w):
        z = tnp.zeros((5, 3))
        z[:] = X @ w
        dz = np.sin(z)
        return np.sum(np.sin(z)), X.T @ dz

    assert check(f, W, grad=True).first_wrong == "z"
    assert check(lambda w: f(w)[0], W, order=2).verdict == "right"


def test_no_step_is_named_if_the_forward_code_leaves_the_graph():
    def f(w):
        h = X @ w
        total = h.sum().item()  # the same number on Values, but the engine takes it for a constant
        dh = 2 * h + 2 * total
        return np.sum(h**2) + total**2, Y.T @ dh

    report = check(f, W, grad=True)
    assert (report.verdict, report.first_wrong) == ("wrong", None)


def with_an_error_that_cancels(w):
    z = X @ w
    h = z - z.mean(0)
    dh = np.cos(h) + 1
    dz = dh - dh.mean(0)
    return np.sum(np.sin(h)), Y.T @ dz


def with_a_transposed_step(w):
    h = X @ w
    dh = np.cos(h).T
    return np.sum(np.sin(h)), (dh @ Y).T


def with_a_share_that_is_added_later(w):
    h = X @ w
    out = np.sin(h) + h**2
    dout = Y
    dh = dout * np.cos(h)
    return np.sum(out * Y), Y.T @ (dh + dout * 2 * h)


def layer(z):
    return np.tanh(z)


def layer_backward(g, y):
    dz = g * (1 - y**2)
    return dz


def with_a_helper_that_runs_twice(w):
    hidden = layer(X @ w)
    out = layer(hidden @ V)
    dout = 2 * out
    return np.sum(out**2), Y.T @ layer_backward(layer_backward(dout, out) @ V.T, hidden)


@pytest.mark.parametrize(
    "f",
    [
        with_an_error_that_cancels,
        with_a_transposed_step,
        with_a_share_that_is_added_later,
        with_a_helper_that_runs_twice,
    ],
)
def test_a_step_that_only_looks_wrong_is_not_blamed(f):
    assert check(f, W, grad=True).first_wrong == "w"  # the slip in each is Y.T for X.T


def test_the_lines_of_the_forward_pass_are_not_quoted():
    def f(w):
        z = X @ w
        t = np.tanh(z)
        dz = 1 + t**2
        return np.sum(t), X.T @ dz

    (line,) = (x for x in check(f, W, grad=True).findings if x.startswith("  line"))
    assert line.endswith("dz = 1 + t**2")


def test_the_first_turn_of_a_backward_loop_is_not_held_against_the_last_forward_one():
    def f(w):
        states = [X]
        for _ in range(3):
            h = np.tanh(states[-1] @ w)
            states.append(h)
        out = 3 * h
        dout = 2 * out
        dw, arriving = np.zeros((3, 3)), 3 * dout
        for t in (2, 1, 0):
            dh = arriving
            dz = dh * (1 - states[t + 1])
            dw += states[t].T @ dz
            arriving = dz @ w.T
        return np.sum(out**2), dw

    assert "dw is wrong, and dh cannot be marked" in str(check(f, W, grad=True))
