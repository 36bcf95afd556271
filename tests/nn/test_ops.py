"""Every op under nn/ has a case here, which checks its rules apart from any layer."""

import importlib
import pkgutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import activations, attention, convolution, layers, losses
from tinygrad_edu.nn.normalization import standardize
from tinygrad_edu.ops.op import NonDifferentiable

WINDOW = {"kernel": (3, 2), "stride": (2, 1), "padding": (1, 0)}
IMAGE, WEIGHT, OUTPUT = (2, 4, 3, 2), (3, 2, 3, 2), (3, 2, 2, 2)
PATCHES = (2, 3, 2, 2, 2, 2)
ALLOWED = np.array([[True, False, True], [False, False, False]])

# For each op: its inputs (a shape stands for random numbers that have a gradient), and its options.
CASES = {
    activations.threshold_op: ([(3,)], {}),
    activations.softplus_op: ([(3,)], {}),
    activations.softmax_op: ([(2, 3)], {"axis": 0}),
    activations.masked_softmax: ([(2, 3), ALLOWED], {"axis": -1}),
    activations.log_softmax_op: ([(2, 3)], {"axis": 1}),
    activations.logsumexp_op: ([(2, 3)], {"axis": 1, "keepdims": False}),
    attention.zero_if_nan: ([(3,)], {}),
    convolution.max_pool: ([PATCHES], {}),
    activations.normal_cdf: ([(3,)], {}),
    activations.tanh_cdf: ([(3,)], {}),
    layers.linear: ([(2, 3), (4, 3), (4,)], {}),
    layers.linear_no_bias: ([(3,), (4, 3)], {}),
    losses.half_squared_error_op: ([(2, 3), (2, 3)], {}),
    losses.mse_op: ([(2, 3), (2, 3)], {}),
    losses.binary_cross_entropy_op: ([(2, 3), (2, 3)], {}),
    losses.cross_entropy_op: ([(2, 3), np.array([2, 0])], {}),
    losses.probabilities_op: ([(3,)], {}),
    standardize: ([(4, 3)], {"axis": (0,), "eps": 0.01}),
    convolution.unfold: ([IMAGE], WINDOW),
    convolution.fold: ([PATCHES], {"shape": IMAGE, **WINDOW}),
    convolution.convolve: ([IMAGE, WEIGHT], WINDOW),
    convolution.image_gradient: ([OUTPUT, WEIGHT], {"shape": IMAGE, **WINDOW}),
    convolution.weight_gradient: ([OUTPUT, IMAGE], WINDOW),
}
# These work on raw memory.
STRIDED = convolution.unfold, convolution.fold, convolution.image_gradient
each_op = pytest.mark.parametrize("op", CASES, ids=lambda op: op.name)


def test_every_op_under_nn_has_a_case():
    def ops_in(package):
        names = (f"{package.__name__}.{m.name}" for m in pkgutil.iter_modules(package.__path__))
        found = [x for name in names for x in vars(importlib.import_module(name)).values()]
        return {x for x in found if isinstance(x, tg.Op) and not isinstance(x, NonDifferentiable)}

    assert ops_in(nn) - ops_in(tg.ops) == set(CASES)


def inputs(op, seed):
    rng = np.random.default_rng(seed)
    return [rng.uniform(0.1, 0.9, x) for x in CASES[op][0] if isinstance(x, tuple)]


def loss_of(op):
    """A cube with unequal weights, so that no first or second derivative cancels."""
    given, options = CASES[op]

    def loss(*xs):
        xs = iter(xs)
        y = op(*(next(xs) if isinstance(x, tuple) else x for x in given), **options)
        weights = np.cos(np.arange(y.size, dtype=y.dtype)).reshape(y.shape)
        return (y * y * y * weights).sum()

    return loss


def gradients(backprop, xs):
    leaves = [Value(x) for x in xs]
    backprop(*leaves)
    return np.concatenate([leaf.grad.ravel() for leaf in leaves])


def eager(op):
    return lambda *xs: loss_of(op)(*xs).backward()


@each_op
def test_first_and_second_derivatives_match_differences(op):
    xs, tangents, loss = inputs(op, 0), inputs(op, 1), loss_of(op)
    above, below = ([x + h * t for x, t in zip(xs, tangents)] for h in (1e-6, -1e-6))
    slope = gradients(eager(op), xs) @ np.concatenate(tangents, axis=None)
    assert_allclose(slope, (loss(*above) - loss(*below)) / 2e-6, rtol=1e-6, atol=1e-8)

    def directional(*xs):
        grads = tg.grad(loss, range(len(xs)))(*xs)
        return sum((g * t).sum() for g, t in zip(grads, tangents))

    second = np.concatenate(tg.grad(directional, range(len(xs)))(*xs), axis=None)
    differences = (gradients(eager(op), above) - gradients(eager(op), below)) / 2e-6
    assert_allclose(second, differences, rtol=1e-5, atol=1e-6)


@each_op
def test_float32_stays_float32_and_gets_the_same_gradient(op):
    singles = [x.astype(np.float32) for x in inputs(op, 0)]
    assert loss_of(op)(*singles).dtype == np.float32
    expected = gradients(eager(op), inputs(op, 0))
    assert_allclose(gradients(eager(op), singles), expected, atol=1e-4 * np.abs(expected).max())


@each_op
def test_compiled_is_eager_on_other_numbers_than_it_traced(op):
    backprop = tg.compile(loss_of(op))
    for seed in range(4):
        xs = inputs(op, seed)
        assert_allclose(gradients(backprop, xs), gradients(eager(op), xs), atol=1e-10)


@pytest.mark.parametrize("op", [op for op in CASES if op not in STRIDED], ids=lambda op: op.name)
def test_a_forward_also_runs_on_values_so_that_a_compiler_can_take_it_apart(op):
    (given, options), xs = CASES[op], iter(inputs(op, 0))
    arrays = [next(xs) if isinstance(x, tuple) else x for x in given]
    y = op.forward(*(Value(x) if x.dtype == float else x for x in arrays), **options)
    assert_allclose(y.data, op(*arrays, **options))
