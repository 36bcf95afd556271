"""The two kinds of loop that all native code is made of: over entries, and over tiles of a product.

Every shape and stride is known in advance, and is written into the loop as a number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ...ops.op import Shape
from . import machine
from .ir import Function, Variable, Vector, padded
from .tensors import Tensor

Pointers = dict[Tensor, str]


class Store(NamedTuple):
    """`target[...] = value`, or with `combine`, `target[...] = combine(target, value)`.

    A target that is broadcast meets many values, and so this is also a sum or a maximum.
    """

    target: Tensor
    value: Tensor
    combine: Callable[[Vector, Vector], Vector] | None = None
    neutral: float = 0  # what `combine` may be given to no effect


@dataclass(eq=False)
class Loop:
    """One pass over the entries of `shape`. Between its formulas, numbers stay in registers."""

    shape: Shape
    formulas: list[Tensor] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)

    def reads(self) -> list[Tensor]:
        used = [x for y in self.formulas for x in y.inputs] + [s.value for s in self.stores]
        shifts = [x.shift for x in (*used, *self.writes()) if x.shift]
        return [x for x in dict.fromkeys(used + shifts) if x not in self.formulas]

    def writes(self) -> list[Tensor]:
        return [store.target for store in self.stores]

    def emit(self, code: Function, pointers: Pointers) -> None:
        (*outer, length), strides = merged_axes(self.shape, list(pointers))
        steps = {x: strides[x][-1] for x in pointers}  # along the last axis
        # Two registers at a time, so that one can be worked on while the other waits for a result.
        widest = max(x.dtype.itemsize for x in (*pointers, *self.formulas))
        lanes = min(2 * machine.processor().register_bytes // widest, padded(length))
        if any(x.shift and steps[x.shift] for x in pointers):
            lanes = 1  # each entry has an index of its own
        with nested_loops(code, outer, strides, pointers) as row:
            totals = {
                store: Variable(code.constant(store.neutral, store.target.dtype, lanes))
                for store in self.stores
                if store.combine and not steps[store.target] and lanes > 1
            }
            whole, rest = divmod(length, lanes)
            if whole:
                with code.loop(whole) as i:
                    at = {x: code.moved(row[x], i, lanes * steps[x]) for x in row}
                    self._emit_entries(code, at, steps, lanes, totals)
            if rest:
                at = {x: code.moved(row[x], whole * lanes, steps[x]) for x in row}
                self._emit_entries(code, at, steps, rest, totals)
            for store, variable in totals.items():
                assert store.combine
                total, pointer = variable.get(), shifted(code, row, store.target)
                while half := total.lanes // 2:
                    total = store.combine(
                        total.pick(range(half)), total.pick(range(half, 2 * half))
                    )
                total = store.combine(code.load(pointer, total.dtype, 0, 1), total)
                code.store(total, pointer, 0, 1)

    def _emit_entries(
        self,
        code: Function,
        at: Pointers,
        steps: dict[Tensor, int],
        count: int,
        totals: dict[Store, Variable],
    ) -> None:
        """The body of the loop: load `count` entries of each input, work, and store."""

        def load(x: Tensor) -> Vector:
            return code.load(shifted(code, at, x), x.dtype, steps[x], count)

        registers = {x: load(x) for x in self.reads()}
        for y in self.formulas:
            assert y.formula
            registers[y] = y.formula(*(registers[x] for x in y.inputs))
        for store in self.stores:
            target, value = store.target, registers[store.value].astype(store.target.dtype)
            if store.combine and store in totals:
                total = totals[store].get()
                lanes = [min(i, count) if i < count else value.lanes for i in range(total.lanes)]
                totals[store].set(
                    store.combine(total, value.pick(lanes, value.like(store.neutral)))
                )
            else:
                value = store.combine(load(target), value) if store.combine else value
                code.store(value, shifted(code, at, target), steps[target], count)


@dataclass(eq=False)
class Tiles:
    """`out = start + a @ b` for a stack of products, each so small that `out` fits in registers.

    A tile of 4 x 8 does 32 multiplications for each 12 numbers that it loads.
    """

    out: Tensor
    start: Tensor
    a: Tensor
    b: Tensor

    def reads(self) -> list[Tensor]:
        return [self.start, self.a, self.b]

    def writes(self) -> list[Tensor]:
        return [self.out]

    def emit(self, code: Function, pointers: Pointers) -> None:
        *stack, rows, columns = self.out.shape
        lanes = machine.processor().register_bytes // self.out.dtype.itemsize
        cuts = {j: min(lanes, columns - j) for j in range(0, columns, lanes)}
        strides = {x: x.layout.strides for x in pointers}
        with nested_loops(code, stack, strides, pointers) as at:

            def address(x: Tensor, i: int | str, j: int | str) -> str:
                return code.moved(code.moved(at[x], i, strides[x][-2]), j, strides[x][-1])

            def load(x: Tensor, i: int | str, j: int) -> Vector:
                return code.load(address(x, i, j), x.dtype, strides[x][-1], cuts[j])

            sums = {(i, j): Variable(load(self.start, i, j)) for i in range(rows) for j in cuts}
            with code.loop(self.a.shape[-1]) as k:
                row_of_b = {j: load(self.b, k, j) for j in cuts}
                for i in range(rows):
                    factor = code.load(address(self.a, i, k), self.a.dtype, 0, lanes)
                    for j, b in row_of_b.items():
                        total = factor.pick(range(b.lanes)).call("fmuladd", b, sums[i, j].get())
                        sums[i, j].set(total)
            for (i, j), variable in sums.items():
                code.store(variable.get(), address(self.out, i, j), strides[self.out][-1], cuts[j])


@contextmanager
def nested_loops(
    code: Function, sizes: list[int], strides: dict[Tensor, Shape], at: Pointers
) -> Iterator[Pointers]:
    """A loop for each of `sizes`. Inside them, where each Tensor's entries are."""
    with ExitStack() as loops:
        for axis, size in enumerate(sizes):
            i = loops.enter_context(code.loop(size))
            at = {x: code.moved(pointer, i, strides[x][axis]) for x, pointer in at.items()}
        yield at


def merged_axes(shape: Shape, tensors: list[Tensor]) -> tuple[Shape, dict[Tensor, Shape]]:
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


def shifted(code: Function, at: Pointers, x: Tensor) -> str:
    if not x.shift:
        return at[x]
    return code.moved(at[x], code.emit(f"load i64, ptr {at[x.shift]}, align 1"), 1)
