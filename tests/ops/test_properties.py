"""The laws that every function in the table obeys, for any shapes, keywords and cotangent."""

import importlib
import os
import pkgutil

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_edu as tg
from tests.ops.cases import CASES
from tests.ops.draw import Draw
from tinygrad_edu import Value, ops
from tinygrad_edu.ops.op import NonDifferentiable
from tinygrad_edu.ops.undefined import nan_check

STEP = 1e-6
EXAMPLES = settings.default.max_examples // (1 if os.environ.get("CI") else 6)


def outputs(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def flat(result):
    return np.concatenate([np.ravel(y) for y in outputs(result)])


def plain(x):
    return np.asarray(x.data if isinstance(x, Value) else x)


def assert_close(ours, expected, tolerance):
    for a, b in zip(map(plain, ours), map(np.asarray, expected), strict=True):
        assert a.shape == b.shape
        assert np.isfinite(b).all()
        assert_allclose(a, b, rtol=tolerance, atol=tolerance * np.abs(b).max(initial=1))


class Trial:
    """One call, as a function of the arrays `xs`. Its other arrays are constants."""

    def __init__(self, case, d):
        self.case, self.call = case, case.draw(d)
        count = len(self.call.arrays)
        self.chosen = d.one(range(count), [d.integer(0, count - 1)])
        self.xs = [self.call.arrays[i] for i in self.chosen]
        self.cotangent = d.numbers(len(flat(self.reference(*self.xs))))
        self.tangents = [d.numbers(*x.shape) for x in self.xs]
        note(f"{self.call}, differentiated at arrays {list(self.chosen)}")

    def run(self, function, xs):
        arrays = [x.astype(xs[0].dtype) for x in self.call.arrays]
        for i, x in zip(self.chosen, xs):
            arrays[i] = x
        return self.call.run(function, arrays)

    def ours(self, *xs):
        return self.run(self.case.function, xs)

    def reference(self, *xs):
        return self.run(self.case.reference, xs)

    def loss(self, *xs):
        return np.sum(flat(self.ours(*xs)) * self.cotangent)

    def gradients(self, xs):
        leaves = [Value(x) for x in xs]
        self.loss(*leaves).backward()
        return [np.asarray(leaf.grad) for leaf in leaves]

    def moved(self, step):
        return [np.asarray(x + step * tangent) for x, tangent in zip(self.xs, self.tangents)]


def forward_is_numpys(trial):
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 1e-5)):
        xs = [x.astype(dtype) for x in trial.xs]
        ours, expected = outputs(trial.ours(*map(Value, xs))), outputs(trial.reference(*xs))
        assert_close(ours, expected, tolerance)
        assert [y.dtype for y in ours] == [y.dtype for y in expected]


def gradient_is_the_slope_along_each_entry(trial):
    def slope(i, index):
        ends = []
        for step in (STEP, -STEP):
            xs = [x.copy() for x in trial.xs]
            xs[i][index] += step
            ends.append(flat(trial.reference(*xs)))
        return (ends[0] - ends[1]) @ trial.cotangent / (2 * STEP)

    slopes = [
        np.reshape([slope(i, index) for index in np.ndindex(x.shape)], x.shape)
        for i, x in enumerate(trial.xs)
    ]
    assert_close(trial.gradients(trial.xs), slopes, 1e-6)


def second_derivative_is_the_slope_of_the_gradient(trial):
    argnums = range(len(trial.xs))

    def directional(*xs):
        grads = tg.grad(trial.loss, argnums)(*xs)
        assert_close(grads, trial.gradients(trial.xs), 1e-12)  # the rules ran on Values this time
        return sum(np.sum(g * tangent) for g, tangent in zip(grads, trial.tangents))

    ends = zip(trial.gradients(trial.moved(STEP)), trial.gradients(trial.moved(-STEP)))
    slopes = [(above - below) / (2 * STEP) for above, below in ends]
    assert_close(tg.grad(directional, argnums)(*trial.xs), slopes, 1e-6)


def jvp_is_the_transpose_of_vjp(trial):
    _, change = tg.jvp(lambda *xs: flat(trial.ours(*xs)), trial.xs, trial.tangents)
    assert_close(
        [change @ trial.cotangent], [flat(trial.gradients(trial.xs)) @ flat(trial.tangents)], 1e-10
    )


def float32_gets_the_same_gradient_in_float32(trial):
    grads = trial.gradients([x.astype(np.float32) for x in trial.xs])
    assert all(g.dtype == np.float32 for g in grads)
    assert_close(grads, trial.gradients(trial.xs), 1e-3)


def compiled_is_eager_at_other_numbers_too(trial):
    backprop = tg.compile(trial.loss)
    for xs in (trial.xs, [np.flip(x) for x in trial.xs]):  # flipped, they stay in the domain
        leaves = [Value(x) for x in xs]
        loss = backprop(*leaves)
        expected = [trial.loss(*map(Value, xs)).item(), *trial.gradients(xs)]
        assert_close([loss, *(leaf.grad for leaf in leaves)], expected, 1e-12)


def views_and_copies_are_numpys(trial):
    def after_writes(xs):
        ys = [y for y in outputs(trial.ours(*xs)) if y.ndim]  # a scalar Value is never a view
        seen = [y.ravel() for y in ys]  # a view or not, by the layout of y
        for x in xs:
            if x.ndim:
                x += 1
        return [y.copy() for y in ys + seen]

    if trial.case.function is trial.case.reference:
        xs = [x.copy()[()] for x in trial.xs]
        assert_close(after_writes([Value(x) * 1 for x in xs]), after_writes(xs), 1e-12)


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=EXAMPLES)
@given(data=st.data())
def test_function_obeys_every_law(name, data):
    trial = Trial(CASES[name], Draw(data))
    forward_is_numpys(trial)
    gradient_is_the_slope_along_each_entry(trial)
    second_derivative_is_the_slope_of_the_gradient(trial)
    jvp_is_the_transpose_of_vjp(trial)
    float32_gets_the_same_gradient_in_float32(trial)
    views_and_copies_are_numpys(trial)
    compiled_is_eager_at_other_numbers_too(trial)


def test_every_numpy_function_has_a_case():
    tested = {case.function for case in CASES.values()} | {special.polygamma}  # not a ufunc
    functions = [*ops.DIFFERENTIABLE, *ops.special_functions()]
    assert [f.__name__ for f in functions if f not in tested] == []


def test_every_op_has_a_case(monkeypatch):
    used, record = set(), Value._record
    monkeypatch.setattr(Value, "_record", lambda v, op, *rest: used.add(op) or record(v, op, *rest))

    @settings(max_examples=1)  # the simplest call, which the laws are always checked on
    @given(st.data())
    def run_each_case(data):
        for case in CASES.values():
            call = case.draw(Draw(data))
            call.run(case.function, map(Value, call.arrays))

    run_each_case()
    assert [op for op in defined_ops() if op not in used] == []


def defined_ops():
    names = [f"ops.{module.name}" for module in pkgutil.iter_modules(ops.__path__)]
    modules = [importlib.import_module(f"tinygrad_edu.{name}") for name in names]
    found = {x for module in modules for x in vars(module).values() if isinstance(x, tg.Op)}
    found.remove(nan_check)  # only a trace makes it
    return [op for op in found if op.rules != (None,) and not isinstance(op, NonDifferentiable)]
