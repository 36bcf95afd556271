"""The steps of a Schedule, given memory and compiled: a function from arrays to arrays."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any

import numpy as np

from ...ops.op import Array
from ..program import _QUIET as QUIET
from . import machine
from .ir import Function
from .kernels import Loop, Tiles
from .schedule import NumPyCall, Schedule, Step
from .tensors import Tensor

Arrays = tuple[Array, ...]  # of one call: the scratch memory, the inputs, and the outputs
Stretch = Callable[[Arrays, Arrays, int], int]  # called as machine.py's driver is
LINE = 64  # bytes in a line of the cache
_layout = attrgetter("__class__", "shape", "strides", "dtype")


class Program:
    """It runs in stretches: of machine code, and of the steps that are left to NumPy."""

    def __init__(self, plan: Schedule, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        given = set(inputs)
        for i, y in enumerate(outputs):  # each output is a new array, which the caller may keep
            if y.parent or y.is_constant or y in given:
                outputs[i] = plan.copy(y)
            given.add(outputs[i])
        steps = plan.finished(outputs)
        for slot, x in enumerate(inputs + outputs, 1):
            x.slot = slot
        self._size, constants = _allocate(steps, plan.failed)
        self._constants = [(_finder(x), x.layout) for x in constants]
        self._spare: list[Array] = []  # scratch memory that no thread is using
        self._layouts = [_layout(x.layout) for x in inputs]
        self._orders: list[Any] = ["F" if x.layout.flags.fnc else "C" for x in inputs]
        self._outputs = [(y.shape, y.dtype) for y in outputs]

        texts: dict[Step, str] = {
            step: _kernel(step) for step in steps if not isinstance(step, NumPyCall)
        }
        self.code = machine.Code(texts.values())
        self._stretches: list[Stretch] = []
        for is_native, group in groupby(steps, texts.__contains__):
            if is_native:
                calls = [
                    (self.code.addresses[texts[step]], [x.place for x in _operands(step)])
                    for step in group
                ]
                self._stretches.append(partial(machine.driver(), machine.table(calls)))
            else:
                self._stretches.append(_in_numpy(list(group)))
        self.is_all_native = not any(isinstance(step, NumPyCall) for step in steps)

    def __call__(self, *inputs: Array) -> list[Array]:
        scratch, outputs = self._scratch(), [*starmap(np.empty, self._outputs)]
        arrays = scratch, *self._checked(inputs), *outputs
        for stretch in self._stretches:
            if not stretch(arrays, arrays, 1):
                raise FloatingPointError("A check failed. An eager call will mend or explain it.")
        self._spare.append(scratch)
        return outputs

    def repeat(
        self, count: int, state: Sequence[Array], data: Sequence[Array]
    ) -> tuple[int, list[Array], list[Array]]:
        """`state = self(*state, *data)`, until that has run `count` times or a check fails.

        Returns how many runs passed, the state after them, and the other copy of the state.
        """
        wanted = [layout[1::2] for layout in self._layouts[: len(state)]]
        if wanted != self._outputs or "F" in self._orders[: len(state)]:
            raise TypeError("Native code can repeat only a step whose state keeps its shapes.")
        scratch, inputs = self._scratch(), self._checked((*state, *data))
        # A step reads one copy of the state and writes the other, so a failure spoils nothing.
        old, data = [x.copy() for x in inputs[: len(state)]], inputs[len(state) :]
        new = [np.empty_like(x) for x in old]
        turns = (scratch, *old, *data, *new), (scratch, *new, *data, *old)
        done = 0
        if self.is_all_native and self._stretches and count > 0:
            done = self._stretches[0](*turns, count)
        else:
            while done < count and all(f(turns[done % 2], (), 1) for f in self._stretches):
                done += 1
        if done == count:
            self._spare.append(scratch)
        return (done, new, old) if done % 2 else (done, old, new)

    def _checked(self, inputs: Sequence[Array]) -> Sequence[Array]:
        """Machine code checks nothing, so it must get exactly the arrays that it was made for."""
        try:
            if list(map(_layout, inputs)) == self._layouts:
                return inputs
        except AttributeError:  # a Python number
            pass
        inputs = [np.asarray(x, order=order) for x, order in zip(inputs, self._orders, strict=True)]
        found, wanted = [(x.shape, x.dtype) for x in inputs], [x[1::2] for x in self._layouts]
        if found != wanted:
            raise TypeError(f"This native code takes arrays of {wanted}, and was given {found}.")
        return inputs

    def _scratch(self) -> Array:
        try:
            return self._spare.pop()
        except IndexError:
            memory = np.empty(self._size + LINE, np.uint8)
            scratch = memory[-memory.ctypes.data % LINE :]
            for find, numbers in self._constants:
                find((scratch,))[...] = numbers
            return scratch


def _operands(step: Step) -> list[Tensor]:
    return list(dict.fromkeys(step.reads() + step.writes()))


def _kernel(step: Loop | Tiles) -> str:
    code = Function()
    pointers = {
        x: code.emit(f"load ptr, ptr {code.moved('%addresses', i, 8)}")
        for i, x in enumerate(_operands(step))
    }
    step.emit(code, pointers)
    head = "define void @function(ptr %addresses) nounwind {"
    return "\n".join([*sorted(code.declarations), head, *code.variables, *code.lines, "ret void }"])


def _in_numpy(steps: list[Any]) -> Stretch:
    calls = [(step.function, list(map(_finder, [*step.inputs, step.out]))) for step in steps]

    def run(arrays: Arrays) -> int:
        try:
            for function, finders in calls:
                function(*[find(arrays) for find in finders])
        except Exception:  # the eager call will raise it again
            return 0
        return 1

    return lambda arrays, other, count: QUIET.copy().run(run, arrays)


def _finder(x: Tensor) -> Callable[[Arrays], Array]:
    """A function that gives `x` as a NumPy array, from the arrays of a call."""
    (slot, offset), shape, dtype, strides = x.place, x.shape, x.dtype, x.layout.strides
    return lambda arrays: np.ndarray(shape, dtype, arrays[slot], offset, strides)


def _allocate(steps: list[Step], flag: Tensor) -> tuple[int, list[Tensor]]:
    """Place each Tensor in the scratch memory. Returns its size, and the constants to put there.

    After its last use, a Tensor's memory goes to the next of its size, while it is in the cache.
    """
    used = [[x.owner for x in step.reads() + step.writes() if not x.owner.slot] for step in steps]
    last_use = {x: i for i, tensors in enumerate(used) for x in tensors}
    free: dict[int, list[int]] = defaultdict(list)
    size, placed = LINE, {flag: None}  # the flag of a failed check is the first byte
    for i, tensors in enumerate(used):
        for x in tensors:
            if x not in placed:
                placed[x], room = None, x.layout.nbytes
                if free[room] and not x.is_constant:
                    x.start = free[room].pop()
                else:
                    x.start, size = size, size + room + -room % LINE + LINE
        for x in dict.fromkeys(tensors):
            if last_use[x] == i and not x.is_constant:
                free[x.layout.nbytes].append(x.start)
    return size, [x for x in placed if x.is_constant]
