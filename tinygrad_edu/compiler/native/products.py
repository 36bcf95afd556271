"""A matrix product: cut into tiles if it is small, and left to BLAS if it is large."""

import operator
from functools import partial
from itertools import product

import numpy as np

from ...ops.op import Shape
from . import ir
from .loops import Pointers, Tensor, broadcast, empty, nested_loops, pieces
from .schedule import Call, Schedule

# From this many multiplications on, BLAS is as quick, and it can use the other cores too.
LARGE_PRODUCT = 2**22
VECTOR_COST = 64  # a product with a vector counts this many times, as it reuses no loaded number
TILE_ROWS = 4
FEW_ROWS = 16  # if `a` has fewer, it does not pay to rearrange `b`
CACHE_BYTES = 2**15  # in the processor's fastest cache


def matmul(plan: Schedule, a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, for matrices or stacks of them, of one float dtype."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    out = empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n), a.dtype)
    work = m * k * n * (VECTOR_COST if 1 in (m, n) else 1)
    if work >= LARGE_PRODUCT or 0 in (k, *out.shape):
        plan.steps.append(Call([a, b], [out], in_numpy=np.matmul))
    elif (n == 1 or m <= 2) and k > 1 and _has_contiguous_rows(b.mT):
        # Too thin for tiles. Each entry is the sum along a row of `a` times a column of `b`.
        terms = plan.map(operator.mul, a.dtype, a[..., None, :], b.mT[..., None, :, :])
        return plan.reduce(terms, (out.ndim,), a.dtype, operator.add, 0)[..., 0]
    elif not _has_contiguous_rows(b) and m < min(FEW_ROWS, n, k / 2):
        _tiled(plan, out.mT, b.mT, a.mT)  # which rearranges `a`, the smaller, in place of `b`
    else:
        _tiled(plan, out, a, b)
    return out


def _has_contiguous_rows(x: Tensor) -> bool:
    """Whether a row lies together in memory, so that one instruction can load a piece of it."""
    return x.shape[-1] == 1 or x.strides[-1] == x.itemsize


def _tiled(plan: Schedule, out: Tensor, a: Tensor, b: Tensor) -> None:
    """Cut `out` into tiles that fill half the registers, and `a` and `b` into strips to match."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    width = ir.REGISTERS // 2 // TILE_ROWS * ir.REGISTER_BYTES // a.itemsize
    is_spread_out = k * b.strides[-2] > CACHE_BYTES and m >= FEW_ROWS
    for columns, rows in product(pieces(n, width), pieces(m, TILE_ROWS)):
        tiles = _blocks(out, rows, columns)
        left = _blocks(a, rows, (0, 1, k))
        right = _blocks(b, (0, 1, k), columns)
        if is_spread_out or not _has_contiguous_rows(b):
            # Copy it in the order in which it is read. A recurrent net does so once for all steps.
            key = right.owner, right.offset, right.shape, right.strides
            if key not in plan.packed:
                plan.packed[key] = plan.copy(right)
            right = plan.packed[key]
        left, right = (broadcast(x, tiles.shape[:-2] + x.shape[-2:]) for x in (left, right))
        plan.steps.append(Call([left, right], [tiles], partial(_emit_tiles, left, right, tiles)))


def _blocks(x: Tensor, rows: Shape, columns: Shape) -> Tensor:
    """A view of `x` as a grid of blocks: (..., down, across, height, width)."""
    top, down, height = rows
    left, across, width = columns
    part = x[..., top : top + down * height, left : left + across * width]
    grid = part.reshape(*x.shape[:-2], down, height, across, width)  # splitting never copies
    return grid.swapaxes(-2, -3)


def _emit_tiles(a: Tensor, b: Tensor, out: Tensor, code: ir.Function, pointers: Pointers) -> None:
    """`out = a @ b` for a grid of tiles. A 4 x 8 tile loads 12 numbers to multiply 32 times."""
    *grid, rows, columns = out.shape
    lanes = ir.next_power_of_two(columns)
    with nested_loops(code, grid, {x: x.strides for x in pointers}, pointers) as at:

        def address(x: Tensor, i: int | str, j: int | str) -> str:
            return code.offset(code.offset(at[x], i, x.strides[-2]), j, x.strides[-1])

        sums = {i: code.constant(0, out.dtype, lanes) for i in range(rows)}
        with code.loop(a.shape[-1], sums) as k:
            row_of_b = code.load(address(b, k, 0), b.dtype, b.strides[-1], columns)
            for i in range(rows):
                entry_of_a = code.load(address(a, i, k), a.dtype, 0, lanes)
                sums[i] = entry_of_a.call("fmuladd", row_of_b, sums[i])
        for i in range(rows):
            code.store(sums[i], address(out, i, 0), out.strides[-1], columns)
