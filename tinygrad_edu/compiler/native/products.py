"""A matrix product: cut into tiles if it is small, and left to BLAS if it is large."""

import math
import operator

import numpy as np

from . import machine
from .kernels import Tiles
from .schedule import NumPyCall, Schedule
from .tensors import Tensor, constant, empty

# From this many multiplications on, BLAS is as quick, and it can use the other cores too.
LARGE_PRODUCT = 2**22
VECTOR_COST = 64  # with a vector, each number is loaded for just one multiplication
FEW_ROWS = 16  # too few to pay for rearranging `b`
NEAREST_CACHE = 2**15  # bytes


def matmul(plan: Schedule, a: Tensor, b: Tensor, start: Tensor | None = None) -> Tensor:
    """`start + a @ b`, for matrices or stacks of them, of one float dtype."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    out = empty((*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), m, n), a.dtype)
    if m * k * n * (VECTOR_COST if 1 in (m, n) else 1) >= LARGE_PRODUCT:
        plan.append(NumPyCall(np.matmul, [a, b], out))
    elif not (k and out.layout.size) or (n == 1 or m <= 2) and k > 1 and _has_rows(b.mT):
        # Too thin for tiles. Each entry is the sum along a row of `a` times a column of `b`.
        terms = plan.map(operator.mul, a.dtype, a[..., None, :], b.mT[..., None, :, :])
        total = plan.reduce(terms, (len(out.shape),), a.dtype, operator.add, 0)
        out = total[..., 0]
    else:
        start = (start or constant(0, a.dtype)).broadcast_to(out.shape)
        if not _has_rows(b) and m < min(FEW_ROWS, n, k / 2):  # so transpose `a`, the smaller
            _tiled(plan, out.mT, start.mT, b.mT, a.mT)
        else:
            _tiled(plan, out, start, a, b)
        return out
    return plan.map(operator.add, a.dtype, out, start) if start else out


def _has_rows(x: Tensor) -> bool:
    """Whether a row lies together in memory, so that one instruction can load a piece of it."""
    return x.shape[-1] == 1 or x.layout.strides[-1] == x.dtype.itemsize


def _tiled(plan: Schedule, out: Tensor, start: Tensor, a: Tensor, b: Tensor) -> None:
    (m, k), n = a.shape[-2:], b.shape[-1]
    height, width = _tile_shape(m, n, out.dtype.itemsize)
    for columns in _cuts(n, width):
        panels = _blocks(b, (0, 1, k), columns)
        if not _has_rows(b) or k * b.layout.strides[-2] > NEAREST_CACHE and m >= FEW_ROWS:
            panels = _packed(plan, panels)
        for rows in _cuts(m, height):
            tiles = _blocks(out, rows, columns)
            parts = _blocks(start, rows, columns), _blocks(a, rows, (0, 1, k)), panels
            stack = tiles.shape[:-2]
            plan.append(Tiles(tiles, *(x.broadcast_to(stack + x.shape[-2:]) for x in parts)))


def _tile_shape(m: int, n: int, itemsize: int) -> tuple[int, int]:
    """As many sums as the registers can hold, beside one row of `b` and one number of `a`."""
    processor = machine.processor()
    lanes, usual = processor.register_bytes // itemsize, processor.registers // 8
    across = math.ceil(n / lanes) if n <= (usual + 1) * lanes else usual
    most = min((processor.registers - 1) // across - 1, 8)
    # With no rows left over there is less to compile. It takes 8 sums to keep a processor busy.
    even = [rows for rows in range(1, most + 1) if m % rows == 0 and rows * across >= 8]
    return max(even, default=most), across * lanes


def _cuts(length: int, size: int) -> list[tuple[int, int, int]]:
    """The start, count and size of the whole pieces, and of the piece that is left over."""
    count, rest = divmod(length, size)
    return [cut for cut in ((0, count, size), (count * size, 1, rest)) if cut[1] and cut[2]]


def _blocks(x: Tensor, rows: tuple[int, int, int], columns: tuple[int, int, int]) -> Tensor:
    """A view of `x` as a grid of blocks: (..., down, across, height, width)."""
    (top, down, height), (left, across, width) = rows, columns
    part = x.layout[..., top : top + down * height, left : left + across * width]
    grid = part.reshape(*x.shape[:-2], down, height, across, width)  # splitting never copies
    return x.view(grid.swapaxes(-2, -3))


def _packed(plan: Schedule, x: Tensor) -> Tensor:
    """A copy of `x` in the order in which it is read. A recurrence makes it once for all steps."""
    key = x.owner, x.layout.ctypes.data, x.shape, x.layout.strides
    if key not in plan.packed:
        plan.packed[key] = constant(x.layout) if x.owner.is_constant else plan.copy(x)
    return plan.packed[key]
