"""Writing LLVM's assembly language, its IR, with Python's operators; and compiling it.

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

from ...extras import extra

llvm = extra("llvmlite.binding", "Native code", "native")
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

CPU, FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()  # "+avx,+fma"
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
REGISTERS = 32 if "+avx512f" in FEATURES or "+neon" in FEATURES else 16

BOOL, BYTE, FLOAT32, FLOAT64, INT64 = map(np.dtype, ["b1", "u1", "f4", "f8", "i8"])
INTEGERS = [np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4")]
TYPES = {BOOL: "i1", FLOAT32: "float", FLOAT64: "double"}
TYPES |= {dtype: f"i{8 * dtype.itemsize}" for dtype in INTEGERS}


def machine_code(text: str) -> Any:
    """The functions of `text`, compiled. Keep the result: their code is freed along with it."""
    module = llvm.parse_assembly(text)
    module.verify()
    family = llvm.Target.from_triple(llvm.get_process_triple())
    target = family.create_target_machine(CPU, FEATURES, opt=1, jit=True)
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return engine


def next_power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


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
    def loop(self, count: int | str, totals: dict[Any, Vector]) -> Iterator[str]:
        """`for i in range(count)`, with a count of 1 or more. The body may update `totals`."""
        if count == 1:
            yield "0"
            return
        # In LLVM a name is assigned only once. So a variable that changes is a `phi`, which takes
        # one value on entering the loop, and another on coming round from the loop's end.
        i = f"i{len(self.lines)}"
        self.lines += [f"br label %{i}.start", f"{i}.start:", f"br label %{i}.body", f"{i}.body:"]
        self.lines.append(f"%{i} = phi i64 [0, %{i}.start], [%{i}.next, %{i}.end]")
        for n, (key, x) in enumerate(totals.items()):
            totals[key] = x.result(f"phi {x.type} [{x.name}, %{i}.start], [%{i}.{n}, %{i}.end]")
        yield f"%{i}"
        self.lines += [f"%{i}.{n} = bitcast {x} to {x.type}" for n, x in enumerate(totals.values())]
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
        if dtype.kind == "f":  # LLVM takes it as the bits of a float64, in hexadecimal
            number = f"0x{np.float64(dtype.type(number)).view('u8'):016X}"
        return Vector(self, f"splat ({TYPES[dtype]} {number})", dtype, lanes)

    def load(self, pointer: str, dtype: Any, stride: int, count: int) -> Vector:
        """`count` numbers, `stride` bytes apart. 3 numbers take 4 lanes, and the last repeats."""
        if dtype == BOOL:  # a byte in memory, and a bit in a register
            return self.load(pointer, BYTE, stride, count).astype(BOOL)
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
        x = x.astype(BYTE) if x.dtype == BOOL else x
        if stride == x.dtype.itemsize or count == 1:
            self.lines.append(f"store {x.shuffle(range(count))}, ptr {pointer}, align 1")
        else:
            for i in range(count):
                self.store(x.shuffle([i]), self.offset(pointer, i, stride), stride, 1)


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

    def binary(self, floats: str, signed: str, unsigned: str, other: Vector | float) -> Vector:
        instruction = {"f": floats, "i": signed}.get(self.dtype.kind, unsigned)
        dtype = BOOL if "cmp" in instruction else self.dtype
        return self.result(f"{instruction} {self}, {self.as_vector(other).name}", dtype)

    __add__ = partialmethod(binary, "fadd", "add", "add")
    __sub__ = partialmethod(binary, "fsub", "sub", "sub")
    __mul__ = partialmethod(binary, "fmul", "mul", "mul")
    __truediv__ = partialmethod(binary, "fdiv", "", "")
    __and__ = partialmethod(binary, "", "", "and")
    __or__ = partialmethod(binary, "", "", "or")
    # With a NaN, an "fcmp" that starts with "o" is false, and one that starts with "u" is true.
    __lt__ = partialmethod(binary, "fcmp olt", "icmp slt", "icmp ult")
    __le__ = partialmethod(binary, "fcmp ole", "icmp sle", "icmp ule")
    __gt__ = partialmethod(binary, "fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = partialmethod(binary, "fcmp oge", "icmp sge", "icmp uge")
    equals = partialmethod(binary, "fcmp oeq", "icmp eq", "icmp eq")
    differs = partialmethod(binary, "fcmp une", "icmp ne", "icmp ne")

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
