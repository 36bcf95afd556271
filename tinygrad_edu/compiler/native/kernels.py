"""A loop over the entries of some arrays, in LLVM's assembly language.

Every shape and stride is known in advance, and is written into the loop as a number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from ...ops.op import Shape
from . import machine
from .ir import Function, Variable, Vector, next_power_of_two
from .tensors import Tensor

Pointers = dict[Tensor, str]


class Store(NamedTuple):
    """`target[...] = value`, or with `combine`, `target[...] = combine(target, value)`.

    To sum the rows of a matrix, broadcast one row to its shape, and add the matrix to that.
    """

    target: Tensor
    value: Tensor
    combine: Callable[[Vector, Vector], Vector] | None = None
    neutral: float = 0  # what changes nothing when it is combined: 0 for a sum


Totals = dict[Store, Variable]


@dataclass(eq=False)
class Loop:
    """One pass over the entries of `shape`. Between its formulas, numbers stay in registers."""

    shape: Shape
    formulas: list[Tensor]
    stores: list[Store]

    def reads(self) -> list[Tensor]:
        used = [x for y in self.formulas for x in y.inputs] + [s.value for s in self.stores]
        jumps = [x.jumps for x in (*used, *self.writes()) if x.jumps]
        return [x for x in dict.fromkeys(used + jumps) if x not in self.formulas]

    def writes(self) -> list[Tensor]:
        return [store.target for store in self.stores]

    def emit(self, code: Function, pointers: Pointers) -> None:
        (*outer, length), strides = _merged_axes(self.shape, list(pointers))
        steps = {x: strides[x][-1] for x in pointers}  # along the last axis
        # Two registers at a time, so that one can be worked on while the other waits for a result.
        widest = max(x.dtype.itemsize for x in (*pointers, *self.formulas))
        lanes = min(2 * machine.processor().register_bytes // widest, next_power_of_two(length))
        if any(x.jumps and steps[x.jumps] for x in pointers):
            lanes = 1  # each entry has an index of its own
        with nested_loops(code, outer, strides, pointers) as row:
            totals = {  # a sum along the row stays in a register, with a part of it in each lane
                store: Variable(code.constant(store.neutral, store.target.dtype, lanes))
                for store in self.stores
                if store.combine and not steps[store.target] and lanes > 1
            }
            whole, rest = divmod(length, lanes)
            if whole:
                with code.loop(whole) as i:
                    at = {x: code.offset(row[x], i, lanes * steps[x]) for x in row}
                    self._emit_entries(code, at, steps, lanes, totals)
            if rest:
                at = {x: code.offset(row[x], whole * lanes, steps[x]) for x in row}
                self._emit_entries(code, at, steps, rest, totals)
            for store, total in totals.items():
                _store_total(code, store, total.get(), _address(code, row, store.target))

    def _emit_entries(
        self, code: Function, at: Pointers, steps: dict[Tensor, int], count: int, totals: Totals
    ) -> None:
        """The body of the loop: load `count` entries of each input, work, and store."""

        def load(x: Tensor) -> Vector:
            return code.load(_address(code, at, x), x.dtype, steps[x], count)

        registers = {x: load(x) for x in self.reads()}
        for y in self.formulas:
            assert y.formula
            registers[y] = y.formula(*(registers[x] for x in y.inputs))
        for store in self.stores:
            target, value = store.target, registers[store.value].astype(store.target.dtype)
            if store.combine and store in totals:
                total = totals[store].get()
                lanes = [i if i < count else value.lanes for i in range(total.lanes)]
                value = value.shuffle(lanes, value.as_vector(store.neutral))  # in the spare lanes
                totals[store].set(store.combine(total, value))
            else:
                value = store.combine(load(target), value) if store.combine else value
                code.store(value, _address(code, at, target), steps[target], count)


def _store_total(code: Function, store: Store, total: Vector, pointer: str) -> None:
    """Fold the lanes of `total` in half until one is left, and combine that with the target."""
    assert store.combine
    while half := total.lanes // 2:
        total = store.combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
    code.store(store.combine(code.load(pointer, total.dtype, 0, 1), total), pointer, 0, 1)


@contextmanager
def nested_loops(
    code: Function, sizes: list[int], strides: dict[Tensor, Shape], at: Pointers
) -> Iterator[Pointers]:
    """A loop for each of `sizes`. Inside them, where each Tensor's entries are."""
    with ExitStack() as loops:
        for axis, size in enumerate(sizes):
            i = loops.enter_context(code.loop(size))
            at = {x: code.offset(pointer, i, strides[x][axis]) for x, pointer in at.items()}
        yield at


def _merged_axes(shape: Shape, tensors: list[Tensor]) -> tuple[Shape, dict[Tensor, Shape]]:
    """The fewest loops that visit `shape`. If every row follows the last, two axes are one."""
    sizes, axes = [1], [[0] * len(tensors)]
    for axis, size in enumerate(shape):
        if size > 1:
            strides = [x.layout.strides[axis] for x in tensors]
            if sizes[-1] == 1 or axes[-1] == [stride * size for stride in strides]:
                size *= sizes.pop()
                axes.pop()
            sizes.append(size)
            axes.append(strides)
    return tuple(sizes), dict(zip(tensors, zip(*axes)))


def _address(code: Function, at: Pointers, x: Tensor) -> str:
    if not x.jumps:
        return at[x]
    return code.offset(at[x], code.emit(f"load i64, ptr {at[x.jumps]}, align 1"))
