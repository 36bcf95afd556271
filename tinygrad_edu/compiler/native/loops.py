"""A loop over the entries of some arrays, in LLVM's assembly language.

Every shape and stride is known in advance, and is written into the loop as a number.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from ...ops.op import Array, Shape
from . import ir
from .ir import Function, Vector, next_power_of_two

CACHE_LINE = 64  # bytes
NumPyArray: Any = np.ndarray  # mypy would not know that a slice of a Tensor is a Tensor


class Tensor(NumPyArray):  # type: ignore[misc]
    """Stands for an array whose numbers do not exist yet. Only a constant holds real ones.

    It is a NumPy array, so NumPy works out the strides of each transpose, slice or broadcast.
    """

    is_constant = False
    index_offsets: Any = None  # for x[indices]: a Tensor of bytes to add to each address
    __hash__, __eq__ = object.__hash__, object.__eq__  # so that it can be a key

    def __array_finalize__(self, source: Any) -> None:
        """NumPy calls this for each new Tensor. `source` is what it is a view of, if anything."""
        self.parent: Any = getattr(source, "owner", None)

    @property
    def owner(self) -> "Tensor":
        """The Tensor whose memory this one uses: itself, unless it is a view."""
        return self if self.parent is None else self.parent

    @property
    def offset(self) -> int:
        """How many bytes into its owner's memory it starts."""
        return self.ctypes.data - self.owner.ctypes.data if self.size else 0


def empty(shape: Shape, dtype: Any, order: str = "C") -> Tensor:
    if np.dtype(dtype).kind not in "biuf":  # an object is a pointer, which it is unsafe to move
        raise TypeError(f"native: arrays of {dtype} have no machine code. Leave out native=True.")
    # It starts at a cache line, so that no load has to fetch two.
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return Tensor(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE, order=order)


def constant(numbers: Array) -> Tensor:
    x = empty(numbers.shape, numbers.dtype)
    x[...], x.is_constant = numbers, True
    return x


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else cast(Tensor, np.broadcast_to(x, shape, subok=True))


Pointers = dict[Tensor, str]


class Assignment(NamedTuple):
    """`target = formula(*inputs)` at each entry; or `target = combine(target, formula(*inputs))`.

    To sum the rows of a matrix, broadcast one row to its shape, and add the matrix to that.
    """

    target: Tensor
    formula: Callable[..., Vector]
    inputs: tuple[Tensor, ...]
    combine: Any = None
    neutral: float = 0  # what changes nothing when it is combined: 0 for a sum


@dataclass
class Loop:
    """One pass over some arrays of one shape. Within its body, numbers stay in registers."""

    body: list[Assignment]
    writes: list[Tensor]  # the targets that are stored to memory

    @property
    def reads(self) -> list[Tensor]:
        targets = {line.target for line in self.body}
        loaded = [x for line in self.body for x in line.inputs if x not in targets]
        offsets = [x.index_offsets for x in loaded + self.writes if x.index_offsets is not None]
        return list(dict.fromkeys(loaded + offsets))

    def emit(self, code: Function, pointers: Pointers) -> None:
        (*outer, length), strides = _merged_axes(list(pointers))
        steps = {x: strides[x][-1] for x in pointers}  # in bytes, from one entry to the next
        indexed = [x for x in pointers if x.index_offsets is not None]
        if any(steps[x.index_offsets] for x in indexed):  # each entry has an index of its own
            outer, length = [*outer, length], 1
        # Two registers at a time, so that one can be worked on while the other waits for a result.
        widest = max(x.itemsize for x in [*pointers, *(line.target for line in self.body)])
        lanes = min(2 * ir.REGISTER_BYTES // widest, next_power_of_two(length))
        with nested_loops(code, outer, strides, pointers) as row:
            for x in indexed:
                distance = code.emit(f"load i64, ptr {row[x.index_offsets]}, align 1")
                row[x] = code.offset(row[x], distance)
            # A sum along the row stays in a register, with a part of it in each lane.
            sums = [line for line in self.body if line.combine and steps.get(line.target) == 0]
            totals = {line: code.constant(line.neutral, line.target.dtype, lanes) for line in sums}
            for start, turns, count in pieces(length, lanes):
                first = {x: code.offset(row[x], start, steps[x]) for x in row}
                with code.loop(turns, totals) as i:
                    at = {x: code.offset(first[x], i, count * steps[x]) for x in row}
                    self._emit_body(code, at, steps, count, totals)
            for line, total in totals.items():
                while half := total.lanes // 2:  # fold the lanes in half, until one is left
                    low, high = total.shuffle(range(half)), total.shuffle(range(half, 2 * half))
                    total = line.combine(low, high)
                _store(code, line, total, row[line.target], 0, 1)

    def _emit_body(
        self, code: Function, at: Pointers, steps: Any, count: int, totals: dict[Assignment, Vector]
    ) -> None:
        """Load `count` entries of each input, work, and store."""
        registers = {x: code.load(at[x], x.dtype, steps[x], count) for x in self.reads}
        for line in self.body:
            y = line.target
            inputs = [registers[x] for x in line.inputs]
            registers[y] = value = line.formula(*inputs).astype(y.dtype)
            if line in totals:  # the lanes beyond `count` must add nothing
                lanes = [i if i < count else value.lanes for i in range(totals[line].lanes)]
                value = value.shuffle(lanes, value.as_vector(line.neutral))
                totals[line] = line.combine(totals[line], value)
            elif y in at:
                _store(code, line, value, at[y], steps[y], count)


def _merged_axes(tensors: list[Tensor]) -> tuple[Shape, dict[Tensor, Shape]]:
    """If each row follows the last in memory, two axes can be one loop. np.nditer finds those."""
    distinct = {x.strides: np.atleast_1d(x) for x in tensors}
    views = np.nditer(list(distinct.values()), order="C").itviews
    merged = dict(zip(distinct, views))
    return views[0].shape, {x: merged[x.strides].strides for x in tensors}


def _store(code: Function, line: Assignment, x: Vector, at: str, stride: int, count: int) -> None:
    if line.combine:
        x = line.combine(code.load(at, x.dtype, stride, count), x)
    code.store(x, at, stride, count)


@contextmanager
def nested_loops(
    code: Function, sizes: list[int], strides: dict[Tensor, Shape], at: Pointers
) -> Iterator[Pointers]:
    """A loop for each of `sizes`. It yields where each Tensor's entries are, in the innermost."""
    with ExitStack() as loops:
        for axis, size in enumerate(sizes):
            i = loops.enter_context(code.loop(size, {}))
            at = {x: code.offset(pointer, i, strides[x][axis]) for x, pointer in at.items()}
        yield at


def pieces(length: int, size: int) -> list[tuple[int, int, int]]:
    """19 in pieces of 8 is [(0, 2, 8), (16, 1, 3)]: from 0, two of 8; and from 16, one of 3."""
    count, rest = divmod(length, size)
    whole = [(0, count, size)] if count else []
    return [*whole, (count * size, 1, rest)] if rest else whole
