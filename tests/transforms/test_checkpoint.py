import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.helpers import peak_memory
from tests.programs import assert_close, complex_step, programs
from tinygrad_edu import Value, nn


@given(programs())
def test_it_changes_no_derivative(program):
    f, args = program
    assert_close(tg.grad(tg.checkpoint(f), (0, 1, 2))(*args), complex_step(f, args))
    assert_close([tg.hessian(tg.checkpoint(f))(*args)], [tg.hessian(f)(*args)])


def test_it_reuses_its_draws_and_counts_a_batch_once():
    results = []
    for wrap in (lambda f: f, tg.checkpoint):
        block = nn.Sequential(nn.Linear(2, 5, rng=0), nn.BatchNorm1d(5), nn.Dropout(rng=0))
        both = wrap(lambda x, block=block: {"y": block(x), "x": x.sum() * 2, "name": "text"})
        x = Value(np.sin(np.arange(8.0)).reshape(4, 2))
        out = both(x)
        ((out["y"] ** 3).sum() * out["x"]).backward()
        results.append([x.grad, block[0].weight.grad, block[1].running_mean])
    assert_close(*results)


def test_it_keeps_one_stretch_in_memory_and_runs_each_op_twice():
    calls = []
    counted = tg.Op("counted", lambda x: calls.append(1) or x, lambda g, y, x: g)

    def stretch(x, a, b):
        for _ in range(20):
            x = np.sin(x)
        return counted(x * a * b)

    def run(f):
        x, a, b = Value(np.ones(20_000)), Value(1.0), Value(1.0)
        for _ in range(20):
            x = f(x, a, b)
        x.sum().backward()

    lean = peak_memory(lambda: run(tg.checkpoint(stretch)))
    assert len(calls) == 40
    assert lean < peak_memory(lambda: run(stretch)) / 5


def test_has_aux_hands_back_a_second_result():
    def f(x):
        return (x**2).sum(), {"doubled": 2 * x, "note": "text"}

    (y, aux), g = tg.value_and_grad(f, has_aux=True)([1.0, 2.0])
    assert (y, aux["doubled"].tolist(), aux["note"], g.tolist()) == (5, [2, 4], "text", [2, 4])
    assert tg.grad(f, has_aux=True)([3.0])[1]["doubled"] == 6


def test_ravel_tree_goes_there_and_back_and_carries_gradients():
    tree = {"w": np.float32([[1, 2]]), "rest": (3, [4, 5])}
    vector, unravel = tg.ravel_tree(tree)
    assert vector.tolist() == [1, 2, 3, 4, 5] and unravel(vector)["w"].dtype == np.float32
    gradient = tg.grad(lambda v: unravel(v)["w"].sum() * unravel(v)["rest"][0])(vector)
    assert_allclose(gradient, [3, 3, 3, 0, 0])
    with pytest.raises(ValueError, match="5 numbers"):
        unravel([1.0])


def test_it_keeps_edits_of_data_and_aliases():
    def rounded(x):
        y = x * 2
        y.data = np.round(y.data / 3)
        return (y * y).sum()

    assert tg.grad(tg.checkpoint(rounded))([1.0, 2.0]).tolist() == [4, 4]
    h = Value([1.0, 2.0]) * 1
    tg.checkpoint(lambda h: h[:1])(h)[0] = 5
    assert h.data.tolist() == [5, 2]


def test_a_pass_that_skips_an_input_leaves_nothing_for_the_next_pass():
    a, b = Value([1.0, 2.0]), Value([3.0, 4.0])
    kept = []

    def f(x):
        kept.append(y := tg.checkpoint(lambda a, b, x: np.sin(a * b * x))(a, b, x))
        return y

    with tg.no_grad():
        _, pullback = tg.vjp(f, np.ones(2))
        pullback(np.ones(2))  # which asks for the gradient of x alone
    (10 * kept[0]).sum().backward()
    assert_allclose(a.grad, 10 * np.cos([3, 8]) * [3, 4])
