"""gradcheck on backprop as courses write it. A slip in the call is never a verdict."""

import copy
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.training import progress

rng = np.random.default_rng(0)
X, W, B, V = (rng.normal(size=shape) for shape in [(7, 3), (3, 4), 4, (3, 4)])
LABELS = np.array([0, 3, 1, 1, 2, 0, 3])


def check(*args, **options):
    return tg.gradcheck(*args, **options, raise_exception=False)


def loss(w, x=X, labels=LABELS):
    return np.sin(x @ w)[np.arange(7), labels].sum()


def gradient(w, x=X, labels=LABELS):
    return x.T @ (np.cos(x @ w) * np.eye(4)[labels])


class Dense:
    def __init__(self, factor=1):
        self.w, self.factor, self.mean, self.inputs = W.copy(), factor, np.zeros(3), []

    def forward(self, x):
        self.x = x
        self.inputs.append(None)
        self.mean += 1
        return x @ self.w

    def backward(self, dout):
        self.dw = self.factor * self.x.T @ dout
        return self.factor * dout @ self.w.T


def on_own_arrays(k):
    params = {"w": W.copy()}
    return check(lambda: loss(params["w"]), wrt=params, grad=lambda: {"dw": k * gradient(**params)})


def on_a_layers_weights(k):
    layer = Dense(k)
    return check(
        lambda: layer.forward(X), wrt=layer.w, backward=lambda d: (layer.backward(d), layer.dw)[1]
    )


FORMS = {  # each with its gradient multiplied by k
    "together": lambda k: check(lambda w: (loss(w), k * gradient(w)), W, grad=True),
    "several together": lambda k: check(lambda a, b: (a * b, k * b, k * a), 2, 3, grad=True),
    "data": lambda k: check(loss, W, X, LABELS, grad=lambda *a: k * gradient(*a), argnums=0),
    "data first": lambda k: check(
        lambda x, w: loss(w, x), X, W, grad=lambda x, w: (None, k * gradient(w, x)), argnums=-1
    ),
    "a table": lambda k: check(
        lambda w, x: loss(w, x.values),
        *(W.tolist(), pd.DataFrame(X)),
        grad=lambda w, x: k * gradient(w, x.values),
        argnums=[0],
    ),
    "keys": lambda k: check(
        lambda p: loss(p["W"]), {"W": W}, grad=lambda p: {"dZ": 0, "dW": k * gradient(p["W"])}
    ),
    "keys for arguments": lambda k: check(
        lambda w: loss(w), W, grad=lambda w: {"dw": k * gradient(w)}
    ),
    "no cache": lambda k: check(lambda x: x @ W, X, backward=lambda dout: k * dout @ W.T),
    "cache": lambda k: check(lambda x: (np.exp(x),) * 2, X, backward=lambda g, y: k * g * y),
    "any arguments": lambda k: check(lambda x: (2 * x, None), X, backward=lambda *a: k * 2 * a[0]),
    "cache first": lambda k: check(
        lambda x: (np.exp(x),) * 2, X, backward=lambda cache, dout: k * dout * cache
    ),
    "a loss with no dout": lambda k: check(
        lambda w: (loss(w), w), W, backward=lambda cache: k * gradient(cache)
    ),
    "two outputs": lambda k: check(
        lambda x: (x * x, 3 * x, x), X, backward=lambda dh, dc, x: k * (2 * x * dh + 3 * dc)
    ),
    "options": lambda k: check(
        lambda x, mode: (x * mode["p"], mode),
        *(X, {"p": 2, "name": "train"}),
        backward=lambda dout, mode: k * dout * mode["p"],
        argnums=0,
    ),
    "a layer": lambda k: check(Dense(k), X),
    "a layer's weights": on_a_layers_weights,
    "own arrays": on_own_arrays,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_tells_a_right_gradient_from_a_wrong_one(form):
    assert str(FORMS[form](1)).startswith("The hand-written gradient is right")
    assert FORMS[form](-1).fault == "sign"


def test_the_engine_takes_data_too_and_the_report_says_whose_gradient_it_was():
    report = check(loss, W, X, LABELS, argnums=0)
    assert str(report).startswith("The engine's gradient is right") and "12 of 12" in str(report)
    assert check(lambda w: (loss(w), -w), W, grad=False)


def own(partly):
    w = W.copy()
    return check(
        lambda v: loss(w) + partly * np.sum(v**2), w, grad=lambda v: gradient(w) + partly * 2 * v
    )


@pytest.mark.parametrize(
    ("run", "advice"),
    [
        (lambda: own(partly=False), "f is constant"),
        (lambda: own(partly=True), "another route"),
        (lambda: check(lambda _: loss(W), W), "f is constant"),
        (lambda: check(lambda: loss(W), wrt=W.copy(), grad=lambda: gradient(W)), "f is constant"),
        (
            lambda: check(lambda: loss(W), wrt=[W, V], grad=lambda: [gradient(W), V]),
            "does not change with wrt[1]",
        ),
    ],
)
def test_an_f_that_does_not_read_what_is_moved_gets_no_verdict(run, advice):
    report = run()
    assert report.verdict == "undecided" and advice in str(report)


def test_a_function_that_is_only_flat_nearby_is_not_called_constant():
    assert check(lambda x: max(x, 0), -50.0, grad=lambda x: 1).verdict == "wrong"


def test_a_point_that_is_also_a_constant_of_f_still_gets_its_verdict():
    assert check(lambda w: np.sum(w * W), W, grad=lambda w: -W).fault == "sign"


@pytest.mark.parametrize(
    ("args", "options", "advice"),
    [
        ((lambda w: (loss(w), -w), W), {}, "grad=True"),
        ((lambda p: (loss(p["w"]), {"dw": V}), {"w": W}), {}, "grad=True"),
        ((lambda w: {"loss": loss(w), "grad": -w}, W), {}, "grad=True"),
        ((lambda w: (loss(w), 0.5, -w.ravel()), W), {}, "grad=True"),
        ((lambda x, w: (x @ w, (x, w)), X, W), {}, "backward="),
        ((lambda w: (loss(w), w), W), {"grad": gradient}, "grad=True"),
        ((loss, W), {"grad": True}, r"\(loss, gradient\)"),
        ((loss, W, X), {"grad": gradient}, "argnums=0"),
        ((loss, W, X, LABELS), {"grad": gradient}, "argnums"),
        ((loss, W, X, LABELS), {}, "argnums"),
        ((lambda w, mode: loss(w), W, "train"), {"grad": gradient}, "argnums"),
        ((lambda p: loss(p["W"]), {"W": W}), {"grad": lambda p: {"V": V}}, r"keys \['W'\]"),
        ((lambda x, w: loss(w), X, W), {"grad": lambda x, w: w, "argnums": 0}, "picks x"),
        ((loss, W), {"argnums": 1}, "argnums is 1"),
        ((loss, W), {"argnums": (0, 0)}, "once"),
        ((np.exp, W), {"backward": lambda dout, x: dout}, "does not fit"),
        ((lambda x: (x, x), W), {"backward": lambda cache: W}, "does not fit"),
        ((lambda x: (x, x), W), {"backward": lambda dh, dc: dh + dc}, "does not fit"),
        ((lambda x: (x, x, V), W), {"backward": lambda dout, x, v: dout}, "does not fit"),
        ((lambda x: ((x,), x**2), W), {"backward": lambda d, c: 2 * d * c[0]}, "cache, out"),
        ((loss, W), {"backward": np.exp, "grad": gradient}, "in place of grad="),
        ((lambda: 0,), {"wrt": [np.arange(3)], "grad": lambda: 0}, "hold floats"),
        ((lambda: 0,), {"wrt": [W, W.T], "grad": lambda: 0}, "share memory"),
    ],
)
def test_a_slip_in_the_call_is_refused_with_what_to_write(args, options, advice):
    with pytest.raises((TypeError, ValueError), match=f"gradcheck.*{advice}"):
        check(*args, **options)


def test_a_sequential_with_a_plain_function_is_one_model():
    model = nn.Sequential(nn.Linear(3, 2, rng=0), np.tanh, nn.Linear(2, 1, rng=0))
    assert "11 of 11" in str(tg.gradcheck(lambda: model(X), wrt=model))


@settings(max_examples=15)
@given(st.integers(0, 30))
def test_a_wrong_gradient_is_never_right_however_far_it_has_vanished(decades):
    def f(a, b):
        return np.sum(np.sin(a)) / 10**decades + np.sum(np.exp(b))

    def grad(sign):
        return lambda a, b: (sign * np.cos(a) / 10**decades, np.exp(b))

    assert check(f, B, B, grad=grad(-1)).verdict != "right"
    assert check(f, B, B, grad=grad(1)).verdict != "wrong"


def test_a_bias_that_batch_norm_cancels_is_right_though_its_gradient_is_noise():
    model = nn.Sequential(nn.Linear(3, 2, rng=0), nn.BatchNorm1d(2))
    assert tg.gradcheck(lambda: np.sin(model(X)).sum(), wrt=model)


@pytest.mark.parametrize("factor", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_plain_objects_and_their_arrays_are_left_as_they_were(factor, dtype):
    layer = Dense(factor)
    layer.w = held = W.astype(dtype)
    net, before = {"layers": [layer]}, copy.deepcopy(vars(layer))

    def grad():
        net["layers"][0].backward(np.ones((7, 4)))
        return layer.dw

    assert bool(check(lambda: layer.forward(X).sum(), wrt=held, grad=grad)) == (factor == 1)
    assert bool(check(layer, X)) == (factor == 1)
    np.testing.assert_equal(vars(layer), before)
    assert layer.w is held


@pytest.mark.parametrize("factor", [1, -1])
def test_logs_counters_and_random_generators_are_left_as_they_were(factor):
    log, count, old_style = ["before"], 0, np.random.RandomState(0)

    class Tally:
        calls = 0

    def f(w):
        nonlocal count
        print(end="")  # which no walk can see into
        log.append(old_style.rand() + np.random.rand() + random.random())  # noqa: NPY002
        count, Tally.calls = count + 1, Tally.calls + 1
        return loss(w)

    def states():
        return old_style.get_state(), np.random.get_state(), random.getstate()  # noqa: NPY002

    before = states()
    assert bool(check(f, W, grad=lambda w: factor * gradient(w))) == (factor == 1)
    assert (log, count, Tally.calls) == (["before"], 0, 0)
    np.testing.assert_equal(states(), before)


def test_a_layer_that_learns_in_its_backward_pass_gets_no_verdict_and_is_put_back():
    class Learning(Dense):
        def backward(self, dout):
            dx = super().backward(dout)
            self.w -= self.dw / 10
            return dx

    layer = Learning()
    assert check(layer, X).verdict == "undecided" and np.array_equal(layer.w, W)
    assert "weights are not checked" in str(check(Dense(), X))


def test_arrays_are_restored_after_ctrl_c():
    w = W.copy()

    def f():
        if not np.array_equal(w, W):
            raise KeyboardInterrupt
        return loss(w)

    with pytest.raises(KeyboardInterrupt):
        check(f, wrt=w, grad=lambda: gradient(w))
    assert np.array_equal(w, W)


def test_only_a_long_check_shows_progress(monkeypatch, capsys):
    check(loss, W, grad=gradient)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    check(loss, W, grad=gradient)
    assert "call" in capsys.readouterr().err


@pytest.mark.parametrize("factor, verdict", [(2, "right"), (3, "wrong")])
def test_a_tuple_of_outputs_before_the_cache_is_not_taken_for_the_cache(factor, verdict):
    def backward(grads, cache):
        return grads[0] + factor * cache * grads[1]

    assert check(lambda x: ((x, x**2), x), W, backward=backward).verdict == verdict


@pytest.mark.parametrize("factor, fault", [(1, None), (-1, "sign")])
def test_the_first_call_of_f_may_set_something_up(factor, fault):
    state = {}

    def f(w):
        result = loss(w) - state.get("baseline", 0)
        state.setdefault("baseline", result)
        return result

    report = check(f, W, grad=lambda w: factor * gradient(w))
    assert (report.verdict, report.fault) == ("wrong" if fault else "right", fault)


def test_a_check_that_fails_inside_f_is_not_taken_for_the_verdict_on_f():
    def f(w):
        tg.gradcheck(np.cos, 1.0, grad=np.sin)
        return loss(w)

    with pytest.raises(tg.GradientError, match="sign is flipped"):
        check(f, W, grad=gradient)


def test_the_one_argument_of_a_losss_backward_must_say_what_it_is():
    def forward(z):
        return np.sum(z**2), z

    assert check(forward, B, backward=lambda cache: 2 * cache)
    assert check(forward, B, backward=lambda dloss: 2 * B * dloss)
    for backward in lambda saved: 2 * saved, lambda dists: 2 * dists:
        with pytest.raises(TypeError, match="`cache` or `dout`"):
            check(forward, B, backward=backward)
