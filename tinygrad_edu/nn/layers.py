"""The basic layers, and how their parameters start."""

import copy
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..engine import Value, refuse_if_tracing
from ..ops.op import Array, Op, Rule, Shape
from ..ops.products import as_rows
from ..ops.shape import sum_to
from . import inputs
from .activations import Gaussian, identity, relu, sigmoid, tanh, threshold
from .inputs import as_array, as_input, check_fraction, check_sizes, checked_indices, shape_error
from .module import Module
from .roles import tracks_roles

Layer = Callable[[Any], Any]  # a Module, or a plain function such as np.sin
Rng = int | np.random.Generator | None
Init = Callable[[np.random.Generator, Shape], Any]


def glorot(rng: np.random.Generator, shape: Shape) -> Any:
    """Uniform weights (out, in, ...) that keep activations and gradients at a steady scale."""
    limit = np.sqrt(6 / ((shape[0] + shape[1]) * np.prod(shape[2:])))
    return rng.uniform(-limit, limit, shape)


def parameter(label: str, numbers: Any, dtype: Any) -> Value:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"dtype is {np.dtype(dtype)}. Write np.float32 or np.float64.")
    return Value(np.asarray(numbers, dtype), label)


def random_parameter(label: str, shape: Shape, init: Init, rng: Rng, dtype: Any) -> Value:
    numbers = init(np.random.default_rng(rng), shape)
    if np.shape(numbers) != shape:
        raise ValueError(f"{label}: init returned shape {np.shape(numbers)}. Return {shape}.")
    return parameter(label, numbers, dtype)


# x is one example (in,) or a batch (n, in). On matrices `dot` is `@`, with half its overhead.
_LINEAR_RULES: tuple[Rule, ...] = (
    lambda g, y, x, weight, bias=None: g.dot(weight),
    lambda g, y, x, weight, bias=None: g.T.dot(x) if x.ndim == 2 else g[:, None] * x,
    lambda g, y, x, weight, bias: sum_to(g, bias.shape),
)
linear = Op("linear", lambda x, weight, bias: x.dot(weight.T) + bias, *_LINEAR_RULES)
linear_no_bias = Op("linear", lambda x, weight: x.dot(weight.T), *_LINEAR_RULES[:2])


def affine(x: Array, weight: Value, bias: Value | None) -> Value:
    if x.ndim > 2:
        return affine(as_rows(x), weight, bias).reshape(*x.shape[:-1], len(weight))
    return linear_no_bias(x, weight) if bias is None else linear(x, weight, bias)


class Linear(Module):
    """x @ weight.T + bias, from (..., in) to (..., out). `weight` is (out, in) and `bias` (out,).

    >>> Linear(3, 2, rng=0)(np.ones((5, 3))).shape
    (5, 2)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes("Linear", in_features, out_features)
        self.weight = random_parameter("weight", (out_features, in_features), init, rng, dtype)
        self.bias = parameter("bias", np.zeros(out_features), dtype) if bias else None

    def forward(self, x: Any) -> Value:
        x = inputs.in_column_order(x, self.input_columns, "Linear") if self.input_columns else x
        x, width = as_input(x, "Linear", self.weight), self.weight.shape[1]
        if x.shape[-1:] != (width,):
            fix = "Put the features last, and give each layer as many inputs as it gets."
            fix = "Pass np.array(x)[:, None]." if width == x.ndim == 1 else fix
            wanted = f"{width} features: one example ({width},) or a batch (..., {width})"
            raise shape_error("Linear", x, wanted, fix)
        return affine(x, self.weight, self.bias)


class MLP(Module):
    """Linear layers of the given `sizes`, inputs first.

    `activation` follows each hidden layer and `output` the last. Each is a name ("sigmoid", "tanh",
    "gaussian", "threshold", "identity", "relu") or any function of a Value.

    >>> [layer.weight.shape for layer in MLP([2, 3, 1], rng=0).layers]
    [(3, 2), (1, 3)]
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str | Layer = "tanh",
        output: str | Layer = "identity",
        bias: bool = True,
        *,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP: sizes is {sizes}. List inputs to outputs, as in [2, 3, 1].")
        check_sizes("MLP", *sizes)
        rng = np.random.default_rng(rng)
        self.layers = [
            Linear(n_in, n_out, bias, init=init, dtype=dtype, rng=rng)
            for n_in, n_out in pairwise(sizes)
        ]
        self.activation, self.output = _activation(activation), _activation(output)

    @property
    def activations(self) -> list[Layer]:
        """The function that follows each layer."""
        return [self.activation] * (len(self.layers) - 1) + [self.output]

    def forward(self, x: Any) -> Value:
        x = inputs.in_column_order(x, self.input_columns, "MLP") if self.input_columns else x
        for layer, activation in zip(self.layers, self.activations):
            x = activation(layer(x))
        return x


def _activation(choice: str | Layer) -> Layer:
    by_name: dict[str, Layer] = {
        "sigmoid": sigmoid,
        "tanh": tanh,
        "gaussian": Gaussian(),
        "threshold": threshold,
        "identity": identity,
        "relu": relu,
    }
    function = by_name.get(choice) if isinstance(choice, str) else choice
    if isinstance(function, type) or not callable(function):
        raise ValueError(
            f"{choice!r} is not an activation. Write one of {', '.join(map(repr, by_name))}, "
            "or pass a function of a Value, such as np.sin or nn.Gaussian(0, 2)."
        )
    return function


class Embedding(Module):
    """A table of learned vectors. It takes ids (...) to their rows (..., embedding_dim).

    >>> Embedding(10, 4, rng=0)([[1, 2, 1]]).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        init: Init = np.random.Generator.standard_normal,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes("Embedding", num_embeddings, embedding_dim)
        self.weight = random_parameter("weight", (num_embeddings, embedding_dim), init, rng, dtype)

    def forward(self, ids: Any) -> Value:
        ids = as_array(ids, "Embedding")
        fix = "Renumber the ids, or add rows."
        rows = checked_indices(ids, len(self.weight), what="Embedding: the id", fix=fix)
        return self.weight[rows]


class Sequential(Module):
    """Layers or plain functions, each applied to the result of the one before.

    >>> list(Sequential(Linear(2, 3), np.sin, Linear(3, 1, bias=False)).state_dict())
    ['0.weight', '0.bias', '2.weight']
    """

    def __init__(self, *layers: Layer) -> None:
        for i, layer in enumerate(layers):
            if isinstance(layer, type) or not callable(layer):
                raise TypeError(
                    f"Sequential: item {i} is {layer!r:.60}, not a layer or a function. "
                    "Write nn.ReLU(), not nn.ReLU, and spread a list out: Sequential(*layers)."
                )
            setattr(self, str(i), layer)

    def __iter__(self) -> Iterator[Layer]:
        """As in PyTorch, `model.head = Linear(...)` adds a layer at the end."""
        return (x for name, x in vars(self).items() if name.isdigit() or isinstance(x, Module))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        layers = list(self)
        if not isinstance(index, slice):
            return layers[index]
        part = Sequential(*layers[index])
        if self.input_columns and layers[index][:1] == layers[:1]:  # it has our first layer
            part.input_columns = self.input_columns
        return part

    @tracks_roles  # since a user's function among the layers may keep activations
    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


class ReLU(Module):
    """`nn.relu` as a layer."""

    forward = staticmethod(relu)


class Tanh(Module):
    """`nn.tanh` as a layer."""

    forward = staticmethod(tanh)


class Sigmoid(Module):
    """`nn.sigmoid` as a layer."""

    forward = staticmethod(sigmoid)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch's.

    >>> Flatten()(np.ones((5, 2, 3))).shape
    (5, 6)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = operator.index(start_dim), operator.index(end_dim)

    def forward(self, x: Any) -> Array:
        x = as_array(x, "Flatten")
        start = normalize_axis_index(self.start_dim, x.ndim, "Flatten")
        stop = normalize_axis_index(self.end_dim, x.ndim, "Flatten") + 1
        if start >= stop:
            raise ValueError(f"Flatten: in shape {x.shape}, start_dim follows end_dim. Swap them.")
        return x.reshape(*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:])


class Dropout(Module):
    """In training, zeroes each entry with probability `p`, and scales the rest to keep the mean.

    >>> Dropout(0.5, rng=0)(np.ones(4))
    array([2., 0., 0., 0.])
    """

    def __init__(self, p: float = 0.5, *, rng: Rng = None) -> None:
        check_fraction("Dropout", "p", p)
        self.p, self.rng = float(p), np.random.default_rng(rng)
        self._unseeded = self.rng if rng is None else None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Dropout":
        """If no seed was given, a copy gets a new generator, so that it draws different masks."""
        if getattr(self, "_unseeded", None) is self.rng:
            memo.setdefault(id(self.rng), np.random.default_rng())
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def forward(self, x: Any) -> Array:
        return dropout(as_input(x, "Dropout"), self.p if self.training else 0, self.rng)


def dropout(x: Array, p: float, rng: Rng) -> Array:
    if not p:
        return x
    refuse_if_tracing("Dropout in training")
    kept = np.random.default_rng(rng).random(x.shape) >= p
    scale = 1 / (1 - p) if p < 1 else 0
    return x * (kept * x.dtype.type(scale))
