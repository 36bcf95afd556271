"""The steps of a Schedule, given memory and compiled: a function from arrays to arrays.

Each loop becomes a *kernel*, a function of the addresses that it works on. Equal loops get one
kernel, so the fifty steps of an LSTM share their code. A *stretch* calls one kernel after another.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any

import numpy as np

from ...ops.op import Array
from ..source import QUIET
from . import machine
from .ir import Function
from .schedule import NumPyCall, Schedule, Step
from .tensors import Tensor

Arrays = tuple[Array, ...]  # of one call: the scratch memory, the inputs, and the outputs
CACHE_LINE = 64  # bytes
_layout = attrgetter("__class__", "shape", "strides", "dtype")


class Program:
    def __init__(self, plan: Schedule, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        for slot, x in enumerate([plan.failed, *inputs]):
            x.slot = slot
        for i, y in enumerate(outputs):  # each output is a new array, which the caller may keep
            outputs[i] = plan.copy(y) if y.parent or y.is_constant or y.slot else y
            outputs[i].slot = 1 + len(inputs) + i
        steps = plan.finished(outputs)
        self._scratch_bytes = _allocate(steps)
        self._spare: list[Array] = []  # scratch memory that no thread is using
        self._layouts = [_layout(x.layout) for x in inputs]
        self._orders: list[Any] = ["F" if x.layout.flags.fnc else "C" for x in inputs]
        self._outputs = [(y.shape, y.dtype) for y in outputs]
        # The code holds the addresses of these, so they must live as long as it does.
        self._constants = [x.layout for step in steps for x in step.reads() if x.owner.is_constant]

        groups = [list(group) for _, group in groupby(steps, _is_native)]
        kernels: dict[str, str] = {}
        texts = [
            _stretch(f"stretch{i}", g, kernels) for i, g in enumerate(groups) if _is_native(g[0])
        ]
        texts += [f"define void @{name}{text}" for text, name in kernels.items()]
        self._code = machine.machine_code("\n".join(texts))
        self._stretches = [
            machine.ENTRY(self._code.get_function_address(f"stretch{i}"))
            if _is_native(group[0])
            else _in_numpy(group)
            for i, group in enumerate(groups)
        ]
        self.is_all_native = all(map(_is_native, steps))

    def __call__(self, *inputs: Array) -> list[Array]:
        scratch, outputs = self._scratch(), [*starmap(np.empty, self._outputs)]
        arrays = scratch, *self._checked(inputs), *outputs
        for stretch in self._stretches:
            if not stretch(arrays, arrays, 1):
                raise FloatingPointError("A check failed. An eager call will mend or explain it.")
        self._spare.append(scratch)
        return outputs

    def repeat(self, count: int, state: list[Array], data: list[Array]) -> tuple[int, list[Array]]:
        """`state = self(*state, *data)`, until that has run `count` times or a check fails.

        Returns how many runs passed, and the state after them.
        """
        assert self._outputs == [x[1::2] for x in self._layouts[: len(state)]]
        # A step reads one copy of the state and writes the other, so a failure spoils nothing.
        even, odd = [np.array(x, order="C") for x in state], [*starmap(np.empty, self._outputs)]
        scratch, given = (
            self._scratch(),
            self._checked([*even, *map(np.asarray, data)])[len(even) :],
        )
        turns, done = [(scratch, *even, *given, *odd), (scratch, *odd, *given, *even)], 0
        if self.is_all_native and count > 0:
            done = self._stretches[0](*turns, count)
        else:
            while done < count and all(f(turns[done % 2], (), 1) for f in self._stretches):
                done += 1
        self._spare += [scratch] if done == count else []
        return done, odd if done % 2 else even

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
        """Its first byte is the flag of a failed check. After a failure, it is not used again."""
        try:
            return self._spare.pop()
        except IndexError:
            memory = np.zeros(self._scratch_bytes + CACHE_LINE, np.uint8)
            return memory[-memory.ctypes.data % CACHE_LINE :]


def _is_native(step: Step) -> bool:
    return not isinstance(step, NumPyCall)


def _stretch(name: str, steps: list[Any], kernels: dict[str, str]) -> str:
    """The function that Python calls. It adds the text and name of its kernels to `kernels`.

    for done in range(count):
        arrays = odd if done % 2 else even
        kernel0(address of arrays[1], address of arrays[0] + 64)
        ...
        if a check has failed:
            return done
    return count
    """
    code = Function()
    with code.loop("%count") as done:
        arrays = code.emit(f"select i1 {code.emit(f'trunc i64 {done} to i1')}, ptr %odd, ptr %even")
        slot_address = cache(partial(machine.address_of_numbers, code, arrays))

        def argument(x: Tensor) -> str:
            if x.owner.is_constant:
                return f"ptr inttoptr (i64 {x.layout.ctypes.data} to ptr)"
            return f"ptr {code.offset(slot_address(x.owner.slot), x.offset)}"

        for step in steps:
            operands = dict.fromkeys(step.reads() + step.writes())
            pointers = {x: f"%address{i}" for i, x in enumerate(operands)}
            step.emit(body := Function(), pointers)
            head = f"({', '.join(f'ptr {p}' for p in pointers.values())}) nounwind {{"
            kernel = kernels.setdefault(
                "\n".join([head, *body.lines, "ret void }"]), f"kernel{len(kernels)}"
            )
            code.lines.append(f"call void @{kernel}({', '.join(map(argument, operands))})")
        failed = code.emit(f"load i1, ptr {slot_address(0)}")
        code.lines += [f"br i1 {failed}, label %stop, label %on", "stop:", f"ret i64 {done}", "on:"]
    head = f"define i64 @{name}(ptr %even, ptr %odd, i64 %count) noinline optnone {{"
    return "\n".join([head, *code.lines, "ret i64 %count }"])


def _in_numpy(steps: list[Any]) -> Callable[..., int]:
    """A stretch of NumPy calls. It is called like one of machine code, with a count of 1."""
    calls = [(step.function, [(x, x.offset) for x in (*step.inputs, step.out)]) for step in steps]

    def run(arrays: Arrays) -> int:
        try:
            for function, operands in calls:
                function(*[_as_array(x, offset, arrays) for x, offset in operands])
        except Exception:  # the eager call will raise it again
            return 0
        return 1

    return lambda even, odd, count: QUIET.copy().run(run, even)


def _as_array(x: Tensor, offset: int, arrays: Arrays) -> Array:
    if (slot := x.owner.slot) is None:
        return x.layout  # a constant
    return np.ndarray(x.shape, x.dtype, arrays[slot], offset, x.layout.strides)


def _allocate(steps: list[Step]) -> int:
    """Give each inner Tensor a place in the scratch memory, and return the size of that.

    After its last use, a Tensor's place goes to the next one of its size, while it is in the cache.
    """
    used = [[x.owner for x in step.reads() + step.writes()] for step in steps]
    last_use = {
        x: i for i, xs in enumerate(used) for x in xs if x.slot is None and not x.is_constant
    }
    free: dict[int, list[int]] = defaultdict(list)
    end = CACHE_LINE
    for i, tensors in enumerate(used):
        inner = [x for x in dict.fromkeys(tensors) if x in last_use]
        for x in inner:
            if x.slot is None:
                size = x.layout.nbytes
                if not free[size]:
                    free[size].append(end)
                    end += size + -size % CACHE_LINE + CACHE_LINE
                x.slot, x.start = 0, free[size].pop()
        for x in inner:
            if last_use[x] == i:
                free[x.layout.nbytes].append(x.start)
    return end
