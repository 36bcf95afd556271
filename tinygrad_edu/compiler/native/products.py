"""A matrix product: cut into tiles if it is small, and left to BLAS if it is large."""

import operator
from itertools import product

import numpy as np

from . import machine
from .ir import Function, Variable, next_power_of_two
from .kernels import Pointers, nested_loops
from .schedule import Call, NumPyCall, Schedule
from .tensors import Tensor, constant, empty

# From this many multiplications on, BLAS is as quick, and it can use the other cores too.
LARGE_PRODUCT = 2**22
VECTOR_COST = 64  # a product with a vector counts this much more, since no loaded number is reused
TILE_ROWS = 4
FEW_ROWS = 16  # of `a`: too few to pay for rearranging `b`
CACHE_BYTES = 2**15  # in the processor's fastest cache

Pieces = tuple[int, int, int]  # of an axis: where they start, how many, and the length of each


class Tiles(Call):
    """`out = a @ b` for a stack of products, each so small that its `out` fits in registers.

    A tile of 4 x 8 does 32 multiplications for each 12 numbers that it loads.
    """

    def emit(self, code: Function, pointers: Pointers) -> None:
        (a, b), out, (*stack, rows, columns) = self.inputs, self.out, self.out.shape
        strides, lanes = {x: x.layout.strides for x in pointers}, next_power_of_two(columns)
        with nested_loops(code, stack, strides, pointers) as at:

            def address(x: Tensor, i: int | str, j: int | str) -> str:
                return code.offset(code.offset(at[x], i, strides[x][-2]), j, strides[x][-1])

            sums = [Variable(code.constant(0, out.dtype, lanes)) for _ in range(rows)]
            with code.loop(a.shape[-1]) as k:
                row_of_b = code.load(address(b, k, 0), b.dtype, strides[b][-1], columns)
                for i, total in enumerate(sums):
                    entry_of_a = code.load(address(a, i, k), a.dtype, 0, lanes)
                    total.set(entry_of_a.call("fmuladd", row_of_b, total.get()))
            for i, total in enumerate(sums):
                code.store(total.get(), address(out, i, 0), strides[out][-1], columns)


def matmul(plan: Schedule, a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, for matrices or stacks of them, of one float dtype."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    out = empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n), a.dtype)
    work = m * k * n * (VECTOR_COST if 1 in (m, n) else 1)
    if work >= LARGE_PRODUCT or 0 in (k, *out.shape):
        plan.append(NumPyCall([a, b], out, np.matmul))
    elif (n == 1 or m <= 2) and k > 1 and _has_contiguous_rows(b.mT):
        # Too thin for tiles. Each entry is the sum along a row of `a` times a column of `b`.
        terms = plan.map(operator.mul, a.dtype, a[..., None, :], b.mT[..., None, :, :])
        return plan.reduce(terms, (len(out.shape),), a.dtype, operator.add, 0)[..., 0]
    elif not _has_contiguous_rows(b) and m < min(FEW_ROWS, n, k / 2):
        _tiled(plan, out.mT, b.mT, a.mT)  # which rearranges `a`, the smaller, in place of `b`
    else:
        _tiled(plan, out, a, b)
    return out


def _has_contiguous_rows(x: Tensor) -> bool:
    """Whether a row lies together in memory, so that one instruction can load a piece of it."""
    return x.shape[-1] == 1 or x.layout.strides[-1] == x.dtype.itemsize


def _tiled(plan: Schedule, out: Tensor, a: Tensor, b: Tensor) -> None:
    (m, k), n, processor = a.shape[-2:], b.shape[-1], machine.processor()
    width = processor.registers // 2 // TILE_ROWS * processor.register_bytes // a.dtype.itemsize
    is_spread_out = k * b.layout.strides[-2] > CACHE_BYTES and m >= FEW_ROWS
    for columns, rows in product(_pieces(n, width), _pieces(m, TILE_ROWS)):
        tiles, strips = _blocks(out, rows, columns), _blocks(b, (0, 1, k), columns)
        if is_spread_out or not _has_contiguous_rows(b):
            strips = _packed(plan, strips)
        factors = _blocks(a, rows, (0, 1, k)), strips
        plan.append(
            Tiles([x.broadcast_to(tiles.shape[:-2] + x.shape[-2:]) for x in factors], tiles)
        )


def _pieces(length: int, size: int) -> list[Pieces]:
    """The whole pieces of an axis, and the piece that is left over."""
    count, rest = divmod(length, size)
    return [(0, count, size)] * (count > 0) + [(count * size, 1, rest)] * (rest > 0)


def _blocks(x: Tensor, rows: Pieces, columns: Pieces) -> Tensor:
    """A view of `x` as a grid of blocks: (..., down, across, height, width)."""
    (top, down, height), (left, across, width) = rows, columns
    part = x.layout[..., top : top + down * height, left : left + across * width]
    grid = part.reshape(*x.shape[:-2], down, height, across, width)  # splitting never copies
    return x.view(grid.swapaxes(-2, -3))


def _packed(plan: Schedule, x: Tensor) -> Tensor:
    """A copy of `x` in the order in which it is read. A recurrence makes it once for all steps."""
    key = x.owner, x.offset, x.shape, x.layout.strides
    if key not in plan.packed:
        plan.packed[key] = constant(x.layout) if x.owner.is_constant else plan.copy(x)
    return plan.packed[key]
