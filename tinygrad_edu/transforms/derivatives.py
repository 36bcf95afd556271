"""Derivatives as functions, named and called as in JAX. They nest, and leave every `.grad` alone.

An argument may be a number, an array, a Value, or lists, tuples and dicts of those; a list of plain
numbers is an array. A result is a Value if an argument is one, or if `f` depends on a Value that
trains. Otherwise it is plain NumPy, as it always is under `no_grad`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from .. import trees
from ..engine import Value, checked_seed
from ..ops.op import Array
from .batching import Batched
from .linearization import Linearization

CHUNK = 2**24  # bytes, in all the arrays of one batched pass
Function = Callable[..., Any]
Argnums = int | Sequence[int]


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that returns both the scalar `f(*args)` and its gradient.

    With `has_aux`, `f` returns `(loss, aux)`, and the result is `((loss, aux), gradient)`.

    >>> print(*value_and_grad(lambda x: x**3)(2.0))
    8.0 12.0
    """

    def value_and_gradient(*args: Any, **options: Any) -> tuple[Any, Any]:
        point = _linearize(f, argnums, args, options, has_aux)
        y = point.outputs
        if not isinstance(y, Value) or y.size != 1:
            found = f"shape {y.shape}" if isinstance(y, Value) else f"a {type(y).__name__}"
            raise ValueError(
                f"grad: f must return one number, but it returned {found}. "
                "Sum the result, or use tg.jacobian. For (loss, aux), pass has_aux=True."
            )
        grads = point.gradients(checked_seed(point.root.y, None, "grad"))
        y, grads = point.result((y, trees.rebuild(point.variables, grads)))
        return (y, point.auxiliary()) if has_aux else y, grads

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of the scalar function `f` at argument `argnums`, or at a tuple of arguments.

    With `has_aux`, `f` returns `(loss, aux)`, and the result is `(gradient, aux)`.

    >>> print(grad(grad(np.sin))(np.pi / 2))
    -1.0
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient(*args: Any, **options: Any) -> Any:
        value, grads = both(*args, **options)
        return (grads, value[1]) if has_aux else grads

    return gradient


def vjp(f: Function, *args: Any) -> tuple[Any, Function]:
    """`f(*args)`, and the function from a gradient at that output to a gradient per argument.

    >>> y, pullback = vjp(np.square, [1.0, 2.0])
    >>> pullback([1.0, 10.0])
    (array([ 2., 40.]),)
    """
    point = _linearize(f, range(len(args)), args, {})

    def pullback(cotangent: Any) -> Any:
        return point.result(point.pull_back(cotangent), cotangent)

    return point.result(point.outputs), pullback


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its rate of change as each argument moves along its tangent.

    >>> print(*jvp(lambda a, b: a * b, (2.0, 3.0), (1.0, 0.0)))
    6.0 3.0
    """
    if not isinstance(args, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp: pass one entry per argument of f, as in tg.jvp(f, (x,), (dx,)).")
    point = _linearize(f, range(len(args)), args, {})
    point.given_values |= any(isinstance(x, Value) for x in trees.leaves(tangents))
    y = point.result(point.outputs)
    return y, point.result(point.transposed().pull_back(tangents), tangents)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Every first derivative of `f`, in the output's shape followed by the argument's.

    >>> jacobian(np.cumsum)([5.0, 6.0])
    array([[1., 0.],
           [1., 1.]])
    """

    def all_derivatives(*args: Any, **options: Any) -> Any:
        point = _linearize(f, argnums, args, options)
        xs, ys = trees.leaves(point.variables), trees.leaves(point.outputs)
        blocks = None
        if sum(y.size for y in ys) > 4 * sum(x.size for x in xs) + 16:  # fewer columns than rows
            with suppress(TypeError):  # a rule that only runs on arrays can still give rows
                blocks = [[b.T for b in row] for row in zip(*_blocks(point.transposed()))]
        shaped = [
            trees.rebuild(point.variables, [b.reshape(y.shape + x.shape) for b, x in zip(row, xs)])
            for row, y in zip(blocks or _blocks(point), ys)
        ]
        return point.result(trees.rebuild(point.outputs, shaped))

    return all_derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Every second derivative of `f`.

    >>> hessian(lambda v: v[0] ** 2 * v[1])([3.0, 5.0])
    array([[10.,  6.],
           [ 6.,  0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)


def _blocks(point: Linearization) -> list[list[Array]]:
    """The Jacobian, as a matrix for each output and variable."""
    chunks, columns = _rows(point), []
    for k, x in enumerate(trees.leaves(point.variables)):
        parts = [chunk[k] for chunk in chunks] or [np.zeros(0, x.dtype)]
        column = parts[0] if len(parts) == 1 else np.concatenate(parts)
        columns.append(column.reshape(point.root.y.size, x.size))
    sizes = [output.size for output in trees.leaves(point.outputs)]
    return [[c[end - size : end] for c in columns] for size, end in zip(sizes, accumulate(sizes))]


def _rows(point: Linearization) -> list[list[Array]]:
    """Row i is the gradient from a seed that is 1 at output i. One batched pass gives many."""
    y = point.root.y

    def seeds(start: int, count: int) -> Array:
        return np.eye(min(count, y.size - start), y.size, start, y.dtype).reshape(-1, *y.shape)

    if y.size > 3:  # for fewer rows, a loop is quicker
        # Batching fails if a rule needs real arrays, or a NaN needs the masks of an eager pass.
        with suppress(TypeError), np.errstate(all="ignore"):
            backward = Batched(point.gradients, [np.ones_like(y)])
            count = 1 + CHUNK // (y.nbytes + sum(node.y.nbytes for node in backward.order))
            return [backward(seeds(start, count)) for start in range(0, y.size, count)]
    return [[g[None] for g in point.gradients(seeds(i, 1)[0])] for i in range(y.size)]


def _linearize(
    f: Function, argnums: Argnums, args: Sequence[Any], options: Any, has_aux: bool = False
) -> Linearization:
    """Evaluate `f` as a function of the argument, or the tuple of arguments, at `argnums`."""
    filled, single = list(args), isinstance(argnums, (int, np.integer))
    positions: Any = [argnums] if single else argnums
    chosen = {i % len(args): args[i] for i in positions if -len(args) <= i < len(args)}
    if len(chosen) != len(positions):
        raise ValueError(
            f"argnums is {argnums}, and f was given {len(args)} positional arguments. "
            "Pass by position each argument to differentiate, and name it once."
        )

    def of_chosen(variables: Any) -> Any:
        for i, x in zip(chosen, [variables] if single else variables):
            filled[i] = x
        return f(*filled, **options)

    tree = args[positions[0]] if single else tuple(chosen.values())
    tree = tree if type(tree) is np.ndarray else trees.with_arrays(tree)
    point = Linearization(of_chosen, tree, has_aux)
    point.given_values = any(isinstance(x, Value) for x in (*args, *trees.leaves(tree)))
    return point
