"""How `vmap` runs the graph of one example on a whole batch, which has one more axis in front.

`np.sum(x, axis=0)` on one vector becomes `np.sum(xs, axis=-1)` on a batch of vectors. Each
*batching rule* below makes such a change. It is given the op's Node for one example, the op's
inputs for the batch, and a flag for each input: true if it is a batch, false if it is shared.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from string import ascii_letters
from typing import Any

import numpy as np

from .. import engine
from ..compiler.guard import traced_node
from ..engine import Node, Value
from ..ops import elementwise, joining, products, selection, shape, undefined
from ..ops.indexing import getitem, pick
from ..ops.op import Array, NonDifferentiable, Op, Selection, Shape, is_ours
from ..ops.patches import ARRAY, Index, index_of, positions, scatter, scattered, with_arrays

Flags = Sequence[bool]


class Batched:
    """`f`, traced on one example. Call it with the arguments' batches in place of the example."""

    def __init__(self, f: Callable[..., Sequence[Array]], example: Sequence[Array]) -> None:
        self.inputs = [traced_node(x) for x in example]
        self.outputs = [_as_node(y) for y in f(*map(Value.from_node, self.inputs))]
        traced = engine.ancestors(*self.outputs, keep=lambda node: node.traced)
        self.order = [x for x in engine.descendants(self.inputs, traced) if x not in self.inputs]
        self.with_grad = set(engine.ancestors(*(y for y in self.outputs if y.needs_grad)))
        self.last_use = {x: node for node in self.order for x in node.inputs}
        self.last_use |= {y: y for y in self.outputs}

    def __call__(self, *batches: Array) -> list[Array]:
        results, size = dict(zip(self.inputs, batches)), len(batches[0])
        for node in self.order:
            xs = [results[x] if x in results else self._shared(x) for x in node.inputs]
            with engine.switched(grad_enabled=node in self.with_grad):
                results[node] = _rule_for(node)(node, xs, [x in results for x in node.inputs])
            for x in node.inputs:
                if self.last_use[x] is node:
                    results.pop(x, None)
        return [
            results[y] if y in results else _repeated(self._shared(y), size) for y in self.outputs
        ]

    def _shared(self, node: Node) -> Array:
        """An input that all examples share: as a plain array if it can be, which is quicker."""
        value = Value.from_node(node)
        return value if node in self.with_grad or value.traced else node.y


def _as_node(y: Array) -> Node:
    return y.node if isinstance(y, Value) else Node(engine.read_only(np.array(y)))


def _repeated(x: Array, size: int) -> Array:
    return np.broadcast_to(x, (size, *x.shape))


def _all_as_batches(xs: Sequence[Array], batched: Flags) -> list[Array]:
    """`xs`, with each shared input repeated once for each example."""
    size = len(xs[batched.index(True)])
    return [x if is_batch else _repeated(x, size) for x, is_batch in zip(xs, batched)]


def _with_axes(x: Array, ndim: int) -> Array:
    """A batch whose examples have `ndim` axes. Broadcasting would add them before the batch's."""
    missing = ndim + 1 - x.ndim
    return x.reshape((len(x),) + (1,) * missing + x.shape[1:]) if missing > 0 else x


def _aligned(xs: Sequence[Array], batched: Flags, ndim: int) -> list[Array]:
    return [_with_axes(x, ndim) if is_batch else x for x, is_batch in zip(xs, batched)]


def _elementwise(node: Node, xs: list[Array], batched: Flags) -> Array:
    xs = _aligned(xs, batched, node.y.ndim)
    if node.op is elementwise.multiply and all(type(x) is np.ndarray and x.ndim > 2 for x in xs):
        return np.einsum("...,...", *xs)  # a weight's gradient for each example, in half the time
    return node.op(*xs, **node.options)


def _along_axes(node: Node, xs: list[Array], batched: Flags) -> Array:
    """For sums, softmax and the like. Counted from the end, an axis keeps its number in a batch."""
    axis, ndim = node.options["axis"], node.inputs[0].y.ndim
    if axis is None or not ndim:
        axis = tuple(range(ndim))
    axis = tuple(int(k) % ndim - ndim for k in axis) if np.iterable(axis) else axis % ndim - ndim
    return node.op(*xs, **node.options | {"axis": axis})


def _matmul(node: Node, xs: list[Array], batched: Flags) -> Array:
    (a, b), (left, right) = xs, (x.y.ndim for x in node.inputs)
    if right == 1 and not batched[0]:  # a matrix times many vectors is one product
        return b @ a if left == 1 else np.moveaxis(products.matmul(a, b.T), -1, 0)
    a, b = a[..., None, :] if left == 1 else a, b[..., None] if right == 1 else b
    product = products.matmul(*_aligned([a, b], batched, max(left, right, 2)))
    return product.reshape(len(product), *node.y.shape)


def _vdot(node: Node, xs: list[Array], batched: Flags) -> Array:
    a, b = (x.reshape(len(x), node.inputs[0].y.size) for x in _all_as_batches(xs, batched))
    return (a * b).sum(axis=-1)


def _einsum(node: Node, xs: list[Array], batched: Flags) -> Array:
    *terms, output = node.options["subscripts"].replace("->", ",").split(",")
    new = next(x for x in ascii_letters if x not in node.options["subscripts"])
    terms = [new * is_batch + term for term, is_batch in zip(terms, batched)]
    return products.einsum(f"{','.join(terms)}->{new}{output}", *xs)


def _linear(node: Node, xs: list[Array], batched: Flags) -> Array:
    if any(batched[1:]):
        return _without_rule(node, xs, batched)
    return node.op(products.as_rows(xs[0]), *xs[1:]).reshape(len(xs[0]), *node.y.shape)


def _join(node: Node, xs: list[Array], batched: Flags) -> Array:
    return node.op(*_all_as_batches(xs, batched), axis=node.options["axis"] % node.y.ndim + 1)


def _pick(node: Node, xs: list[Array], batched: Flags) -> Array:
    (x, *arrays), at = xs, node.options["at"]
    if batched[0]:
        return getitem(x, _batch_index(len(x), x.shape[1:], at, zip(arrays, batched[1:])))
    examples = [k.y for k in node.inputs[1:]]
    if not node.y.size or any(k.dtype == bool for k in examples):
        return _without_rule(node, xs, batched)
    # NumPy puts the index arrays' axes where they stood, or first. An empty index shows which.
    ndim = max(k.ndim for k in examples)
    empty = [np.zeros((0,) + (1,) * ndim, int)] * len(arrays)
    axis = node.inputs[0].y[with_arrays(at, empty)].shape.index(0)
    return np.moveaxis(pick(x, *_aligned(arrays, batched[1:], ndim), at=at), axis, 0)


def _batch_index(size: int, one_shape: Shape, at: Index, remaining: Iterator[Any]) -> Index:
    """The index into a batch that does what `at` does to each example, of `one_shape`."""
    if ARRAY not in at:
        return (slice(None), *at)
    arrays, batched = zip(*(next(remaining) for _ in range(at.count(ARRAY))))
    places_of = partial(pick, positions(one_shape), at=at)
    places = (
        _replay_or_loop(places_of, arrays, batched) if any(batched) else places_of(*arrays)[None]
    )
    examples = np.arange(size).reshape((size,) + (1,) * (places.ndim - 1))
    return (examples, *index_of(places, one_shape))


def _scatter(node: Node, xs: list[Array], batched: Flags) -> Array:
    at = node.options["at"]
    pieces = _all_as_batches(xs, batched)[: len(at)]
    size = len(pieces[0])
    remaining = zip(xs[len(at) :], batched[len(at) :])
    indices = [_batch_index(size, node.y.shape, index, remaining) for index in at]
    return scatter(*pieces, at=indices, shape=(size, *node.y.shape))


def _without_rule(node: Node, xs: list[Array], batched: Flags) -> Array:
    """With no batching rule, make a new op that runs the old one's functions on each example."""
    op, options = node.op, node.options
    # Our functions are plain NumPy, so they can be traced in turn. A user's may need real arrays.
    run = _replay_or_loop if _is_builtin(op) else _in_a_loop

    def forward(*inputs: Array) -> Array:
        return run(partial(op.forward, **options), inputs, batched)

    def rule(i: int, g: Array, y: Array, *inputs: Array) -> Array:
        def one(*args: Array) -> Array:
            return engine.fit_to_input(node, i, engine.read_only(op.rules[i](*args, **options)))

        shares = run(one, (g, y, *inputs), (True, True, *batched))
        return shares if batched[i] else shares.sum(axis=0)

    if isinstance(op, NonDifferentiable):
        return NonDifferentiable(forward)(*xs)
    kind = Selection if isinstance(op, Selection) else Op
    return kind(f"vmap({op.name})", forward, each=lambda i: op.rules[i] and partial(rule, i))(*xs)


def _replay_or_loop(f: Callable[..., Array], xs: Sequence[Array], batched: Flags) -> Array:
    """`f` on each example: by replaying its graph if it has one, and otherwise in a loop."""

    def of_batched(*examples: Array) -> list[Array]:
        remaining = iter(examples)
        return [f(*(next(remaining) if b else engine.lifted(x) for x, b in zip(xs, batched)))]

    batches = [x for x, is_batch in zip(xs, batched) if is_batch]
    with suppress(TypeError, AttributeError, ValueError, IndexError):  # f needs real arrays
        replay = Batched(of_batched, [x[0] for x in batches])
        if not any(node.op.forward is getattr(f, "func", f) for node in replay.order):
            y = replay(*batches)[0]
            return y if any(isinstance(x, Value) for x in xs) else np.asarray(y)
    return _in_a_loop(f, xs, batched)


def _in_a_loop(f: Callable[..., Array], xs: Sequence[Array], batched: Flags) -> Array:
    examples = range(len(xs[batched.index(True)]))
    return np.stack([f(*(x[k] if b else x for x, b in zip(xs, batched))) for k in examples])


_ELEMENTWISE = {shape.copied, shape.detach, shape.laid_out, shape.cast} | {
    op
    for family in (elementwise, selection, undefined)
    for op in vars(family).values()
    if isinstance(op, Op) and not isinstance(op, NonDifferentiable)
}
_RULES: dict[Any, Callable[[Node, list[Array], Flags], Array]] = {
    shape.reshaped: lambda node, xs, _: xs[0].reshape(len(xs[0]), *node.y.shape),
    shape.transposed: lambda node, xs, _: xs[0].transpose(
        0, *(k + 1 for k in node.options["axes"])
    ),
    shape.stretched: lambda node, xs, _: np.broadcast_to(
        _with_axes(xs[0], node.y.ndim), (len(xs[0]), *node.y.shape)
    ),
    products.matrix_product: _matmul,
    products.vdot: _vdot,
    products.contraction: _einsum,
    joining.stacked: _join,
    joining.concatenated: _join,
    pick: _pick,
    scattered: _scatter,
}
_RULES_IN_NN = {"linear": _linear, "checked_indices": _elementwise}


def _rule_for(node: Node) -> Callable[[Node, list[Array], Flags], Array]:
    op, forward = node.op, node.op.forward
    if op in _RULES or not _is_builtin(op):  # a user's rule may assume the shapes of one example
        return _RULES.get(op, _without_rule)
    if op in _ELEMENTWISE or isinstance(forward, np.ufunc) or forward is shape.cast.forward:
        return _elementwise
    if len(node.inputs) == 1 and forward in (np.linalg.inv, np.linalg.det, np.linalg.cholesky):
        return lambda node, xs, _: op(*xs)  # these take stacks of matrices already
    if len(node.inputs) == 1 and "axis" in node.options and op.rules[0]:
        return _along_axes
    return _RULES_IN_NN.get(op.name, _without_rule)


def _is_builtin(op: Op) -> bool:
    return all(is_ours(rule) for rule in ([op.each] if op.each else op.rules) if rule)
