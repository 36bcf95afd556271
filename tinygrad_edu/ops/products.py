"""Sums of products: matmul, einsum, and the functions that are one of those in disguise."""

import math
import operator
from string import ascii_letters
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .conversion import shaped
from .op import Array, Op, Rule, View, no_rule
from .patches import scatter
from .shape import sum_to


def _left_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return g[..., None] * b if g.ndim else g * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else sum_to((b @ g[..., None])[..., 0], a.shape)
    return sum_to(g @ b.mT, a.shape)


def _right_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    if a.ndim == 1:
        return a[:, None] * g[..., None, :] if g.ndim else g * a
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else np.tensordot(g, a, g.ndim)
    return sum_to(a.mT @ g, b.shape)


matrix_product = Op("matmul", operator.matmul, _left_rule, _right_rule)
vdot = Op(
    "vdot",
    np.vdot,
    lambda g, y, a, b: g * b.reshape(a.shape),
    lambda g, y, a, b: g * a.reshape(b.shape),
)


def as_rows(x: Array) -> Array:
    """(..., n) as a matrix with n columns."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def meets_large_stack(matrix: Array, stack: Array) -> bool:
    """Whether to treat `stack` as one wide matrix, so that `matrix` gets one gradient, not many."""
    # A small stack stays as it is, so that `explain` shows the user's formula.
    return stack.ndim > 2 == matrix.ndim and matrix.size * math.prod(stack.shape[:-2]) > 4096


def matmul(a: Array, b: Array) -> Array:
    a, b = shaped(a), shaped(b)
    left, right = a.shape, b.shape
    if not left or not right or left[-1] != right[-2:][0]:
        raise ValueError(
            f"matmul: shapes {left} and {right} do not fit: the last axis of the first must "
            "match the rows of the second. Transpose one with .T, or use * for a scalar."
        )
    if len(left) > 2 == len(right):  # one large product is far quicker than a stack of small ones
        return matrix_product(as_rows(a), b).reshape(*left[:-1], right[1])
    if meets_large_stack(a, b):
        return matmul(b.mT, a.T).mT
    return matrix_product(a, b)


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = shaped(a), shaped(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    shared = [a.shape[i] for i in left]
    if shared != [b.shape[i] for i in right]:
        raise ValueError(f"tensordot: axes {left} of {a.shape} do not match {right} of {b.shape}.")
    a = np.moveaxis(a, left, range(-len(left), 0))
    b = np.moveaxis(b, right, range(len(right)))
    rows, columns, size = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(shared)
    product = a.reshape(math.prod(rows), size) @ b.reshape(size, math.prod(columns))
    return product.reshape(rows + columns)


def dot(a: Array, b: Array) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else np.tensordot(a, b, (-1, -2))


def inner(a: Array, b: Array) -> Array:
    return np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) > 1 else dot(a, b)


def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return np.diagonal(a, offset, axis1, axis2).sum(axis=-1, dtype=dtype)


def vecdot(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    return matmul(a[..., None, :], b[..., None])[..., 0, 0]


def kron(a: Array, b: Array) -> Array:
    ndim = max(np.ndim(a), np.ndim(b))
    left, right = ((1,) * (ndim - np.ndim(x)) + np.shape(x) for x in (a, b))
    a = np.reshape(a, [n for size in left for n in (size, 1)])
    b = np.reshape(b, [n for size in right for n in (1, size)])
    return (a * b).reshape([m * n for m, n in zip(left, right)])


def cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise no_rule("np.cross of vectors that do not have 3 entries")
    after, before = (..., [1, 2, 0]), (..., [2, 0, 1])
    return np.moveaxis(a[after] * b[before] - a[before] * b[after], -1, axis)


def _einsum_rule(i: int) -> Rule:
    def rule(g: Array, y: Array, *operands: Array, subscripts: str, optimize: Any) -> Array:
        # For 'ij,jk->ik', the gradient of operand 0 is 'ik,jk->ij': g takes that operand's place.
        *terms, output = subscripts.replace("->", ",").split(",")
        mine = terms[i]
        others = [output, *terms[:i], *terms[i + 1 :]]
        sizes = dict(zip(mine, operands[i].shape))
        reached = "".join(label for label in sizes if label in "".join(others))
        share = einsum(f"{','.join(others)}->{reached}", g, *operands[:i], *operands[i + 1 :])
        # A label that stands nowhere else was summed over, and one of length 1 was broadcast.
        shape = tuple(sizes.values())
        if share.shape != shape:
            share = np.expand_dims(share, [k for k, x in enumerate(sizes) if x not in reached])
            share = np.broadcast_to(sum_to(share, shape), shape)
        if len(sizes) == len(mine):
            return share
        grid = dict(zip(sizes, np.indices(shape, sparse=True)))  # a repeated label is a diagonal
        return scatter(share, at=[tuple(map(grid.get, mine))], shape=operands[i].shape)

    return rule


contraction = View(  # as in NumPy, einsum('ii->i', a) is a view
    "einsum",
    lambda *operands, subscripts, optimize: np.einsum(subscripts, *operands, optimize=optimize),
    each=_einsum_rule,
)


def einsum(*arguments: Any, optimize: Any = None) -> Array:
    subscripts, *operands = arguments if isinstance(arguments[0], str) else _as_letters(arguments)
    operands = [shaped(x) for x in operands]
    terms, output = _spelled_out(subscripts, operands)
    sizes = {label: n for term, x in zip(terms, operands) for label, n in zip(term, x.shape)}
    worth_planning = len(operands) > 1 and math.prod(sizes.values()) > 50_000
    if worth_planning:  # a plan multiplies in pairs, and two uint8 arrays would overflow
        dtype = np.result_type(*operands)
        operands = [x if x.dtype == dtype else x.astype(dtype) for x in operands]
    # Without this memory limit, NumPy allows no intermediate result larger than the operands.
    plan = ("greedy", 2**27) if worth_planning and len(operands) > 2 else worth_planning
    return contraction(*operands, subscripts=f"{','.join(terms)}->{output}", optimize=plan)


def _as_letters(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The form einsum(a, [0, 1], b, [1], [0]) as the form einsum("AB,B->A", a, b)."""
    letters = dict(enumerate(sorted(ascii_letters))) | {...: "..."}
    terms = ["".join(letters[i] for i in labels) for labels in arguments[1::2]]
    output = "->" + "".join(letters[i] for i in arguments[-1]) if len(arguments) % 2 else ""
    return ",".join(terms) + output, *arguments[:-1:2]


def _spelled_out(subscripts: str, operands: list[Array]) -> tuple[list[str], str]:
    """The labels of each operand and of the output, with no ellipsis and nothing implied."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(operands):
        raise ValueError(
            f"einsum: {subscripts!r} has {len(terms)} terms for {len(operands)} arrays."
        )
    if not arrow:
        output = "..." + "".join(sorted(x for x in ascii_letters if inputs.count(x) == 1))
    spare = "".join(x for x in ascii_letters if x not in subscripts)
    hidden = [x.ndim - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, operands)]
    terms = [term.replace("...", spare[:n][::-1]) for term, n in zip(terms, hidden)]
    return terms, output.replace("...", spare[: max(hidden)][::-1])
