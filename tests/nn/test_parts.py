"""The laws that every part obeys. A new part needs only a line in PARTS."""

import math
import pickle
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import peer
from tinygrad_edu import Value, nn

IDS = np.array([[0, 3, 3], [4, 0, 1]])
MASK = np.array([[True, False, True, True], [False] * 4, [False, True, True, False]])
PENALTY = np.where(MASK, np.arange(4.0), -np.inf)
QKV = [(2, 3, 5), (2, 4, 5), (2, 4, 2)]
ATTENTION = "scaled_dot_product_attention"


class Part(NamedTuple):
    name: str  # the same in both libraries
    args: tuple  # of the constructor, or None for a function
    inputs: list  # shapes of random inputs, or arrays that have no gradient
    options: dict = {}
    training: bool = False


PARTS = [
    Part("Linear", (4, 2), [(3, 4)]),
    Part("ReLU", (), [(3, 4)]),
    Part("Tanh", (), [(3, 4)]),
    Part("Sigmoid", (), [(3, 4)]),
    Part("Flatten", (), [(2, 3, 4)]),
    Part("Flatten", (0, -2), [(2, 3, 4)]),
    Part("Dropout", (0.3,), [(3, 4)]),
    Part("Embedding", (5, 4), [IDS]),
    Part("LayerNorm", (4,), [(2, 3, 4)]),
    Part("LayerNorm", ((3, 4), 0.1, True, False), [(2, 3, 4)]),
    Part("LayerNorm", (4, 1e-5, False), [(4,)]),
    Part("BatchNorm1d", (3,), [(5, 3)]),
    Part("BatchNorm1d", (3,), [(5, 3)], training=True),
    Part("BatchNorm1d", (3,), [(2, 3, 4)]),
    Part("BatchNorm1d", (3, 0.1, None, False), [(2, 3, 4)], training=True),
    Part("BatchNorm2d", (3,), [(2, 3, 4, 2)]),
    Part("BatchNorm2d", (3,), [(1, 3, 4, 2)], training=True),
    Part("Conv2d", (2, 3, 3), [(2, 2, 5, 4)]),
    Part("Conv2d", (2, 3, (3, 2), (2, 1), (1, 2)), [(2, 2, 6, 4)]),
    Part("Conv2d", (2, 3, (3, 2), 1, (2, 0)), [(2, 2, 4, 4)]),
    Part("Conv2d", (2, 3, 2, 1, 2), [(2, 2, 4, 4)]),
    Part("Conv2d", (2, 1, 1, 3), [(2, 5, 5)], {"bias": False}),
    Part("MaxPool2d", (2,), [(2, 3, 5, 4)]),
    Part("MaxPool2d", (3, 2, 1), [(2, 1, 6, 5)]),
    Part("MaxPool2d", ((1, 2), (2, 3)), [(2, 4, 6)]),
    Part("MaxPool2d", (6,), [(2, 2, 13, 7)]),
    Part("MaxPool2d", ((7, 5), (2, 1), (3, 1)), [(2, 6, 5)]),
    Part("AvgPool2d", (2,), [(2, 3, 5, 4)]),
    Part("AvgPool2d", (3, 2, 1), [(2, 1, 6, 5)]),
    Part("AvgPool2d", ((7, 4), (2, 5), (3, 1)), [(2, 6, 9)]),
    Part("GRUCell", (3, 4), [(2, 3)]),
    Part("GRUCell", (3, 4), [(2, 3), (2, 4)]),
    Part("GRUCell", (3, 4, False), [(3,), (4,)]),
    Part("LSTMCell", (3, 4), [(2, 3)]),
    Part("LSTMCell", (3, 4), [(2, 3), (2, 4), (2, 4)]),
    Part("LSTMCell", (3, 4, False), [(3,), (4,), (4,)]),
    Part("leaky_relu", None, [(3, 4)]),
    Part("leaky_relu", None, [(3, 4)], {"negative_slope": 1.5}),
    Part("silu", None, [(3, 4)]),
    Part("gelu", None, [(3, 4)]),
    Part("gelu", None, [()]),
    Part("gelu", None, [(3, 4)], {"approximate": "tanh"}),
    Part(ATTENTION, None, QKV),
    Part(ATTENTION, None, QKV, {"is_causal": True, "scale": 0.7}),
    Part(ATTENTION, None, [*QKV, MASK]),
    Part(ATTENTION, None, [*QKV, PENALTY]),
    Part(ATTENTION, None, [*QKV, MASK[:1]]),
    Part(ATTENTION, None, [*QKV, (2, 1, 4)]),
]
TAKE_DTYPE = (
    "Linear",
    "Embedding",
    "LayerNorm",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "GRUCell",
    "LSTMCell",
)


def each(parts):
    return pytest.mark.parametrize("part", parts, ids=[part.name for part in parts])


def build(part, dtype=np.float64):
    """Our part, with every number in it random, and random inputs for it."""
    rng = np.random.default_rng(0)
    inputs = [x if isinstance(x, np.ndarray) else rng.normal(size=x) for x in part.inputs]
    inputs = [x if x is y else Value(x.astype(dtype)) for x, y in zip(inputs, part.inputs)]
    if part.args is None:
        return nn.Sequential(), inputs
    options = part.options | ({"dtype": dtype} if part.name in TAKE_DTYPE else {})
    layer = getattr(nn, part.name)(*part.args, **options).train(part.training)
    state = layer.state_dict().items()
    layer.load_state_dict({k: rng.uniform(0.1, 1, x.shape) if x.ndim else x for k, x in state})
    return layer, inputs


def run(part, layer, inputs, functions=nn, join=np.concatenate):
    if part.args is None:
        return getattr(functions, part.name)(*inputs, **part.options)
    if part.name == "LSTMCell":
        return join(layer(inputs[0], tuple(inputs[1:]) or None))
    return layer(*inputs)


def loss_of(y, convert=np.asarray):
    """Unequal weights and a square, so that no first or second derivative cancels."""
    weights = np.cos(np.arange(math.prod(y.shape), dtype=np.float32)).reshape(tuple(y.shape))
    return ((y + 1) ** 2 * convert(weights)).sum()


def leaves(layer, inputs):
    return [x for x in inputs if isinstance(x, Value)] + layer.parameters()


def twin(part, layer, inputs):
    """PyTorch's part with the same numbers, its output, and its leaves in the order of ours."""
    torch = peer("torch")
    theirs = torch.nn.Sequential()
    if part.args is not None:
        theirs = getattr(torch.nn, part.name)(*part.args, **part.options)
    theirs.double().train(part.training)
    theirs.load_state_dict({k: torch.tensor(x) for k, x in layer.state_dict().items()})
    tensors = [
        torch.tensor(np.float64(x.data), requires_grad=True)
        if isinstance(x, Value)
        else torch.tensor(x)
        for x in inputs
    ]
    y = run(part, theirs, tensors, torch.nn.functional, torch.cat)
    return theirs, y, [x for x in tensors if x.requires_grad] + list(theirs.parameters())


def assert_close(ours, theirs, tolerance=1e-11):
    theirs = theirs.detach().numpy() if hasattr(theirs, "detach") else theirs
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=False)


@each(PARTS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-4)])
def test_output_gradients_and_state_are_pytorchs(part, dtype, tolerance):
    layer, inputs = build(part, dtype)
    theirs, expected, their_leaves = twin(part, layer, inputs)
    y = run(part, layer, inputs)
    loss_of(y).backward()
    loss_of(expected, peer("torch").tensor).backward()

    assert y.dtype == dtype
    assert_close(y.data, expected, tolerance)
    for leaf, their_leaf in zip(leaves(layer, inputs), their_leaves, strict=True):
        assert_close(leaf.grad, their_leaf.grad, tolerance)
    for name, array in layer.state_dict().items():
        assert_close(array, theirs.state_dict()[name], tolerance)


@each(PARTS)
def test_second_and_third_derivatives_match_differences_of_the_order_below(part):
    layer, inputs = build(part)
    rng = np.random.default_rng(2)
    start = [np.array(x.data) for x in leaves(layer, inputs)]
    directions = [rng.normal(size=x.shape) for x in start]
    names = [name for name, _ in layer.named_parameters()]

    def along_a_line(t):
        moved = iter([t * direction + x for x, direction in zip(start, directions)])
        arguments = [next(moved) if isinstance(x, Value) else x for x in inputs]
        call = partial(nn.functional_call, layer, dict(zip(names, moved)))
        return loss_of(run(part, call, arguments))

    below = tg.grad(along_a_line)
    for _ in range(2):
        difference = (below(1e-5) - below(-1e-5)) / 2e-5
        below = tg.grad(below)
        assert below(0.0) == pytest.approx(difference, rel=1e-5, abs=1e-6)


@each([part for part in PARTS if not part.training])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_compiled_equals_eager_on_other_data_than_it_traced(part, dtype):
    layer, inputs = build(part, dtype)

    def loss(*inputs):
        return loss_of(run(part, layer, inputs))

    backprop = tg.compile(loss)
    for _ in range(2):
        backprop(*inputs)
    other = [Value(-x.data * dtype(1)) if isinstance(x, Value) else x[::-1] for x in inputs]
    results = []
    for differentiate in (backprop, lambda *inputs: loss(*inputs).backward()):
        for leaf in leaves(layer, other):
            leaf.grad = None
        differentiate(*other)
        results.append([leaf.grad for leaf in leaves(layer, other)])
    for compiled, eager in zip(*results):
        assert_close(compiled, eager, 1000 * np.finfo(dtype).eps)


@each(PARTS)
def test_lists_and_a_pickled_copy_give_the_same_output(part):
    layer, inputs = build(part)
    lists = [np.asarray(x.data if isinstance(x, Value) else x).tolist() for x in inputs]
    y = run(part, pickle.loads(pickle.dumps(layer)), lists)
    assert_close(y.data if isinstance(y, Value) else y, run(part, layer, inputs).data)


@each([part for part in PARTS if part.name in TAKE_DTYPE])
def test_a_float32_layer_brings_float64_data_to_float32(part):
    layer, inputs = build(part, np.float32)
    data = [x.data.astype(float) if isinstance(x, Value) else x for x in inputs]
    assert run(part, layer, data).dtype == np.float32 or not layer.state_dict()
