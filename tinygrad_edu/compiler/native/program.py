"""A graph, lowered, given memory and compiled: a function from arrays to arrays.

Each loop becomes a *kernel*, a function of the addresses that it works on. Equal loops get one
kernel, so the fifty steps of an LSTM share their code. A *segment* calls kernel after kernel, up to
the next op that needs NumPy. It is given one tuple of arrays: the inputs, the outputs, and scratch
memory. A Tensor's *slot* is its index in that tuple.
"""

import ctypes
from collections import defaultdict
from functools import cache
from itertools import groupby, starmap
from operator import attrgetter
from typing import Any

import numpy as np

from ...engine import Node
from ...ops.op import Array
from ..simplify import nodes_between
from ..source import NO_WARNINGS
from .ir import FLOAT32, FLOAT64, Function, machine_code
from .loops import Tensor, constant, empty
from .lowering import lower_node
from .schedule import Schedule

SEGMENT = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.py_object, ctypes.c_int64)
CALLS_PER_BLOCK = 64  # LLVM's time grows with the square of the length of a block with no label
Slots = dict[Tensor, int]
_layout = attrgetter("__class__", "shape", "dtype", "strides")


class Program:
    """A call raises if one of the `checked` Nodes holds NaN, or with `finite`, infinity."""

    def __init__(
        self, inputs: list[Node], outputs: list[Node], checked: list[Node], finite: bool = False
    ) -> None:
        # A DataFrame's numbers, or those of `x.T`, lie column by column, and are read that way.
        self._orders: list[Any] = ["F" if x.y.flags.fnc else "C" for x in inputs]
        tensors = {x: empty(x.y.shape, x.y.dtype, order) for x, order in zip(inputs, self._orders)}
        self._layouts = [_layout(np.asarray(x)) for x in tensors.values()]

        plan = Schedule()
        for y in nodes_between(set(inputs), outputs + checked):
            tensors[y] = lower_node(plan, y, [tensors[x] for x in y.inputs])
        self._outputs = [(tensors[y].shape, tensors[y].dtype) for y in outputs]
        is_good = (lambda x: x.call("fabs") < np.inf) if finite else (lambda x: x.equals(x))
        for y in sorted(checked, key=lambda y: y.y.shape):  # those of one shape can share a loop
            if y.y.dtype in (FLOAT32, FLOAT64):
                plan.check(is_good, tensors[y])

        # The caller may keep an output. So a view, a constant, an input or a repeat is copied.
        slots: Slots = {}
        for x in (tensors[node] for node in inputs + outputs):
            is_new = x.parent is None and not x.is_constant and x not in slots
            slots[x if is_new else plan.copy(x)] = len(slots)
        steps = plan.finished(list(slots))
        self._scratch = _allocate(steps, slots, plan.failed)
        self._spare: list[list[Array]] = []  # copies of the scratch memory that no thread is using
        self._code, self._segments = _compile(steps, slots, plan.failed)
        self.is_all_native = all(step.emit for step in steps)

    def __call__(self, *inputs: Array) -> list[Array]:
        scratch = self._borrow_scratch()
        outputs = [*starmap(np.empty, self._outputs)]
        arrays = *self._as_compiled(inputs), *outputs, *scratch
        for segment in self._segments:
            if not segment(arrays, arrays, 1):
                raise FloatingPointError("A check failed. An eager call will mend or explain it.")
        self._spare.append(scratch)
        return outputs

    def repeat(self, count: int, state: list[Array], data: list[Array]) -> tuple[int, list[Array]]:
        """`state = self(*state, *data)`, until that has run `count` times or a check fails.

        Returns how many runs passed, and the state after them.
        """
        assert self._outputs == [layout[1:3] for layout in self._layouts[: len(state)]]
        # A run reads one copy of the state and writes the other, so a failure spoils nothing.
        even = [np.array(x, order="C") for x in state]
        odd = [*starmap(np.empty, self._outputs)]
        data = self._as_compiled(even + data)[len(state) :]
        scratch = self._borrow_scratch()
        turns = (*even, *data, *odd, *scratch), (*odd, *data, *even, *scratch)
        done = 0
        if self.is_all_native and count > 0:
            done = self._segments[0](*turns, count)
        else:
            while done < count and all(f(turns[done % 2], (), 1) for f in self._segments):
                done += 1
        if done == count:
            self._spare.append(scratch)
        return done, odd if done % 2 else even

    def _as_compiled(self, inputs: Any) -> Any:
        """Machine code checks nothing, so it must get exactly the arrays that it was made for."""
        try:
            if list(map(_layout, inputs)) == self._layouts:
                return inputs
        except AttributeError:  # a Python number
            pass
        inputs = [np.asarray(x, order=order) for x, order in zip(inputs, self._orders, strict=True)]
        found = [(x.shape, x.dtype) for x in inputs]
        wanted = [(shape, dtype) for _, shape, dtype, _ in self._layouts]
        if found != wanted:
            raise TypeError(f"This native code takes arrays of {wanted}, and was given {found}.")
        return inputs

    def _borrow_scratch(self) -> list[Array]:
        """Memory for one call. A call that fails does not give it back, since its flag is set."""
        try:
            return self._spare.pop()
        except IndexError:
            return list(map(constant, self._scratch))


def _allocate(steps: list[Any], slots: Slots, failed: Tensor) -> list[Tensor]:
    """Add each Tensor that the steps use to `slots`. Returns one Tensor for each new slot.

    After its last use, a Tensor's slot goes to the next of its size: that memory is still cached.
    """
    uses = [dict.fromkeys(x.owner for x in [failed, *step.reads, *step.writes]) for step in steps]
    last_use = {x: i for i, used in enumerate(uses) for x in used if x not in slots}
    free: dict[int, list[int]] = defaultdict(list)
    first = len(slots)
    scratch: list[Tensor] = []
    for i, used in enumerate(uses):
        for x in [x for x in used if x not in slots]:
            if free[x.nbytes] and not x.is_constant:
                slots[x] = free[x.nbytes].pop()
            else:
                slots[x] = first + len(scratch)
                scratch.append(x)
        for x in used:
            if last_use.get(x) == i and not x.is_constant:
                free[x.nbytes].append(slots[x])
    return scratch


def _compile(steps: list[Any], slots: Slots, failed: Tensor) -> tuple[Any, list[Any]]:
    """The machine code, which must be kept alive, and a function for each segment."""
    groups = [list(group) for _, group in groupby(steps, lambda step: step.emit is None)]
    kernels: dict[str, str] = {}
    bodies = {i: _segment_ir(g, slots, failed, kernels) for i, g in enumerate(groups) if g[0].emit}
    texts = [f"define i64 @segment{i}{text}" for i, text in bodies.items()]
    texts += [f"define void @{name}{text}" for text, name in kernels.items()]
    code = machine_code("\n".join(texts))
    native = {i: SEGMENT(code.get_function_address(f"segment{i}")) for i in bodies}
    return code, [native.get(i) or _numpy_segment(group, slots) for i, group in enumerate(groups)]


def _segment_ir(steps: list[Any], slots: Slots, failed: Tensor, kernels: dict[str, str]) -> str:
    """The function that Python calls. It adds the text and name of its kernels to `kernels`.

    for done in range(count):
        arrays = odd if done % 2 else even
        kernel0(address of arrays[3], address of arrays[0] + 64)
        ...
        if a check has failed:
            return done
    return count
    """
    code = Function()
    with code.loop("%count", {}) as done:
        is_odd = code.emit(f"trunc i64 {done} to i1")
        arrays = code.emit(f"select i1 {is_odd}, ptr %odd, ptr %even")

        @cache
        def address(slot: int) -> str:
            """`arrays[slot].ctypes.data`. Tuples and arrays hold pointers after a header."""
            item = code.emit(f"load ptr, ptr {code.offset(arrays, tuple.__basicsize__ + 8 * slot)}")
            return code.emit(f"load ptr, ptr {code.offset(item, object.__basicsize__)}")

        for i, step in enumerate(steps, 1):
            if i % CALLS_PER_BLOCK == 0:
                code.lines += [f"br label %block{i}", f"block{i}:"]
            operands = list(dict.fromkeys(step.reads + step.writes))
            kernel = kernels.setdefault(_kernel_ir(step, operands), f"kernel{len(kernels)}")
            given = [f"ptr {code.offset(address(slots[x.owner]), x.offset)}" for x in operands]
            code.lines.append(f"call void @{kernel}({', '.join(given)})")
        flag = code.emit(f"load i1, ptr {address(slots[failed])}")
        code.lines += [f"br i1 {flag}, label %stop, label %on", "stop:", f"ret i64 {done}", "on:"]
    head = "(ptr %even, ptr %odd, i64 %count) noinline optnone {"
    return "\n".join([head, *code.lines, "ret i64 %count }"])


def _kernel_ir(step: Any, operands: list[Tensor]) -> str:
    """The text of a function of the operands' addresses, without the function's name."""
    code = Function()
    pointers = {x: f"%address{i}" for i, x in enumerate(operands)}
    parameters = ", ".join(f"ptr {p}" for p in pointers.values())
    step.emit(code, pointers)
    return "\n".join([f"({parameters}) nounwind {{", *code.lines, "ret void }"])


def _numpy_segment(steps: list[Any], slots: Slots) -> Any:
    """A segment of NumPy calls. It is called like one of machine code, with a count of 1."""
    places = [[(x, slots[x.owner], x.offset) for x in step.reads + step.writes] for step in steps]

    def run(arrays: tuple[Array, ...]) -> int:
        try:
            for step, xs in zip(steps, places):
                views = [np.ndarray(x.shape, x.dtype, arrays[i], at, x.strides) for x, i, at in xs]
                step.in_numpy(*views)
        except Exception:  # the eager call will raise it again
            return 0
        return 1

    return lambda even, odd, count: NO_WARNINGS.copy().run(run, even)
