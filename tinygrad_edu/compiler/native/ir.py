"""Writing LLVM's assembly language, its IR, with Python's operators.

A `Vector` stands for a few numbers in a register. `a * b` on two Vectors multiplies nothing: it
appends the line `%v7 = fmul <4 x double> %v5, %v6` to a `Function`, and returns the Vector `%v7`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

BOOL, FLOAT32, FLOAT64, INT64 = (np.dtype(code) for code in ("b1", "f4", "f8", "i8"))
TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double"} | {
    np.dtype(code): f"i{8 * int(code[1])}" for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4")
}


class Function:
    """The text of one function, line by line."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def emit(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    @contextmanager
    def loop(self, count: int | str) -> Iterator[str]:
        """`for i in range(count)`, with a count of 1 or more."""
        if count == 1:
            yield "0"
            return
        i = f"i{len(self.lines)}"
        self.lines += [f"br label %{i}.start", f"{i}.start:", f"br label %{i}.body", f"{i}.body:"]
        self.lines.append(f"%{i} = phi i64 [0, %{i}.start], [%{i}.next, %{i}.end]")
        yield f"%{i}"
        self.lines += [f"br label %{i}.end", f"{i}.end:", f"%{i}.next = add i64 %{i}, 1"]
        more = self.emit(f"icmp ne i64 %{i}.next, {count}")
        self.lines += [f"br i1 {more}, label %{i}.body, label %{i}.done", f"{i}.done:"]

    def offset(self, pointer: str, index: str | int, stride: int = 1) -> str:
        """The address `pointer + index * stride`, in bytes."""
        if not stride or index in (0, "0"):
            return pointer
        distance = index * stride if type(index) is int else self.emit(f"mul i64 {index}, {stride}")
        return self.emit(f"getelementptr i8, ptr {pointer}, i64 {distance}")

    def constant(self, number: Any, dtype: Any, lanes: int) -> Vector:
        text = f"0x{np.float64(dtype.type(number)).view('u8'):016X}" if dtype.kind == "f" else None
        return Vector(self, f"splat ({TYPES[dtype]} {text or int(number)})", dtype, lanes)

    def load(self, pointer: str, dtype: Any, stride: int, count: int) -> Vector:
        """`count` numbers that lie `stride` bytes apart. A Vector has a power of two of lanes, so
        3 numbers take 4, and the last is repeated."""
        if dtype == BOOL:  # a byte in memory, and a bit in a register
            return self.load(pointer, np.dtype("u1"), stride, count).astype(BOOL)
        lanes, scalar = next_power_of_two(count), TYPES[dtype]
        count = count if stride else 1
        vector, name = f"<{count} x {scalar}>", "poison"  # LLVM's word for "not yet filled"
        if stride in (0, dtype.itemsize):
            name = self.emit(f"load {vector}, ptr {pointer}, align 1")
        else:
            for i in range(count):
                x = self.emit(f"load {scalar}, ptr {self.offset(pointer, i, stride)}, align 1")
                name = self.emit(f"insertelement {vector} {name}, {scalar} {x}, i32 {i}")
        return Vector(self, name, dtype, count).shuffle([min(i, count - 1) for i in range(lanes)])

    def store(self, x: Vector, pointer: str, stride: int, count: int) -> None:
        x = x.astype(np.dtype("u1")) if x.dtype == BOOL else x
        if stride == x.dtype.itemsize or count == 1:
            self.lines.append(f"store {x.shuffle(range(count))}, ptr {pointer}, align 1")
        else:
            for i in range(count):
                self.store(x.shuffle([i]), self.offset(pointer, i, stride), stride, 1)


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Variable:
    """A Vector that can be assigned to, such as a running sum. LLVM keeps it in a register."""

    def __init__(self, first: Vector) -> None:
        self.first, self.name = first, f"%variable{len(first.code.lines)}"
        first.code.lines.insert(0, f"{self.name} = alloca {first.type}")  # LLVM wants these first
        self.set(first)

    def get(self) -> Vector:
        return self.first.result(f"load {self.first.type}, ptr {self.name}")

    def set(self, x: Vector) -> None:
        x.code.lines.append(f"store {x}, ptr {self.name}")


@dataclass(eq=False)
class Vector:
    """A few numbers of one dtype, which each instruction works on together. Each is a *lane*."""

    code: Function
    name: str
    dtype: np.dtype[Any]
    lanes: int

    @property
    def type(self) -> str:
        return f"<{self.lanes} x {TYPES[self.dtype]}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def result(self, instruction: str, dtype: Any = None) -> Vector:
        return Vector(self.code, self.code.emit(instruction), dtype or self.dtype, self.lanes)

    def as_vector(self, x: Vector | float) -> Vector:
        return x if isinstance(x, Vector) else self.code.constant(x, self.dtype, self.lanes)

    def binary(self, on_floats: str, on_integers: str, other: Vector | float) -> Vector:
        instruction = on_floats if self.dtype.kind == "f" else on_integers
        return self.result(f"{instruction} {self}, {self.as_vector(other).name}")

    def compare(self, on_floats: str, on_integers: str, other: Vector | float) -> Vector:
        on_integers = on_integers.format("s" if self.dtype.kind == "i" else "u")  # signed, or not
        answer = self.binary(f"fcmp {on_floats}", f"icmp {on_integers}", other)
        return Vector(self.code, answer.name, BOOL, self.lanes)

    __add__ = partialmethod(binary, "fadd", "add")
    __sub__ = partialmethod(binary, "fsub", "sub")
    __mul__ = partialmethod(binary, "fmul", "mul")
    __truediv__ = partialmethod(binary, "fdiv", "")
    __and__ = partialmethod(binary, "", "and")
    __or__ = partialmethod(binary, "", "or")
    __xor__ = partialmethod(binary, "", "xor")
    __lshift__ = partialmethod(binary, "", "shl")
    # With a NaN, a comparison that starts with "o" is false, and one with "u" is true.
    __lt__ = partialmethod(compare, "olt", "{}lt")
    __le__ = partialmethod(compare, "ole", "{}le")
    __gt__ = partialmethod(compare, "ogt", "{}gt")
    __ge__ = partialmethod(compare, "oge", "{}ge")
    equals = partialmethod(compare, "oeq", "eq")
    differs = partialmethod(compare, "une", "ne")

    def where(self, a: Vector, b: Vector | float) -> Vector:
        """`a` in the lanes where this Vector is true, and `b` in the others."""
        return a.result(f"select {self}, {a}, {a.as_vector(b)}")

    def call(self, intrinsic: str, *others: Vector | float) -> Vector:
        """One of LLVM's own functions, such as sqrt. `fmuladd` is a * b + c in one instruction."""
        function = f"@llvm.{intrinsic}.v{self.lanes}f{8 * self.dtype.itemsize}"
        arguments = ", ".join(str(self.as_vector(x)) for x in (self, *others))
        return self.result(f"call {self.type} {function}({arguments})")

    def shuffle(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """A Vector of these lanes. Those of `other` are numbered after this one's."""
        if list(lanes) == list(range(self.lanes)):
            return self
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {i}' for i in lanes)}>"
        name = self.code.emit(f"shufflevector {self}, {other or self}, {mask}")
        return Vector(self.code, name, self.dtype, len(lanes))

    def astype(self, dtype: Any) -> Vector:
        """As in NumPy, but never from a float to an integer, which LLVM may leave undefined."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return self.differs(0)
        signed, wider = self.dtype.kind == "i", dtype.itemsize > self.dtype.itemsize
        if self.dtype.kind == "f":
            return self.converted("fpext" if wider else "fptrunc", dtype)
        if dtype.kind == "f":
            return self.converted("sitofp" if signed else "uitofp", dtype)
        if wider or self.dtype == BOOL:
            return self.converted("sext" if signed else "zext", dtype)
        return self.converted("trunc" if dtype.itemsize < self.dtype.itemsize else "bitcast", dtype)

    def converted(self, how: str, dtype: Any) -> Vector:
        return self.result(f"{how} {self} to <{self.lanes} x {TYPES[dtype]}>", dtype)
