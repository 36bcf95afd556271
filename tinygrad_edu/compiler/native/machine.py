"""From IR to code that runs: what the processor can do, LLVM itself, and the way in from Python.

A kernel is a function of a list of addresses. A program is a table that says which kernel to call
on which memory, so the fifty steps of an LSTM share one copy of their code.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ...extras import extra
from .ir import Function


def _driver() -> str:
    """The one function that Python calls, with two tuples of arrays. In Python it would be:

    for done in range(count):
        arrays = odd if done % 2 else even
        for kernel, operands in table:
            kernel([address(arrays[slot]) + offset for slot, offset in operands])
        if arrays[0][0]:  # a check has failed
            return done
    return count
    """
    code = Function()

    def word(pointer: str, index: int | str, kind: str = "i64") -> str:
        return code.emit(f"load {kind}, ptr {code.moved(pointer, index, 8)}")

    def address(slot: int | str) -> str:
        # In C, a tuple ends in its items, and an array starts with the address of its numbers.
        array = word(code.moved(arrays, 1, tuple.__basicsize__), slot, "ptr")
        return word(code.moved(array, 1, object.__basicsize__), 0, "ptr")

    # The table holds the number of steps and the most operands that any has. Then, for each step:
    # its kernel, how many operands it has, and how far into the table their slots and offsets are.
    addresses = code.emit(f"alloca ptr, i64 {word('%table', 1)}")
    with code.loop("%count") as done:
        arrays = code.emit(f"select i1 {code.emit(f'trunc i64 {done} to i1')}, ptr %odd, ptr %even")
        with code.loop(word("%table", 0)) as i:
            step = code.moved("%table", i, 3 * 8)
            operands = code.moved("%table", word(step, 4), 8)
            with code.loop(word(step, 3)) as j:
                operand = code.moved(operands, j, 2 * 8)
                found = code.moved(address(word(operand, 0)), word(operand, 1), 1)
                code.lines.append(f"store ptr {found}, ptr {code.moved(addresses, j, 8)}")
            code.lines.append(f"call void {word(step, 2, 'ptr')}(ptr {addresses})")
        failed = code.emit(f"load i1, ptr {address(0)}")
        code.lines += [f"br i1 {failed}, label %stop, label %on", "stop:", f"ret i64 {done}", "on:"]
    head = "define i64 @function(ptr %table, ptr %even, ptr %odd, i64 %count) {"
    return "\n".join([head, *code.lines, "ret i64 %count", "}"])


def table(steps: list[tuple[int, list[tuple[int, int]]]]) -> bytes:
    """For the driver, from each step's kernel, and the slot and offset of each of its operands."""
    head = [len(steps), max(len(operands) for _, operands in steps)]
    places: list[tuple[int, int]] = []
    for kernel, operands in steps:
        head += kernel, len(operands), 2 + 3 * len(steps) + 2 * len(places)
        places += operands
    return np.append(head, places).astype(np.int64).tobytes()


_RUN = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.py_object, ctypes.py_object, ctypes.c_int64
)


class Processor(NamedTuple):
    name: str
    features: str  # such as "+avx2,+fma,-avx512f"

    @property
    def register_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16

    @property
    def registers(self) -> int:
        return 32 if {"+avx512f", "+neon"} & set(self.features.split(",")) else 16


@functools.cache
def llvm() -> Any:
    binding = extra("llvmlite.binding", "Native code", "native")
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@functools.cache
def processor() -> Processor:
    return Processor(llvm().get_host_cpu_name(), llvm().get_host_cpu_features().flatten())


class Code:
    """Functions as machine code, which lasts for as long as this object does."""

    def __init__(self, functions: Iterable[str]) -> None:
        """Each of `functions` is the text of one called @function, after its declarations."""
        texts = list(dict.fromkeys(functions))
        self._engine = _compiled(texts, processor())
        find = self._engine.get_function_address
        self.addresses = {text: find(f"function{i}") for i, text in enumerate(texts)}


def _compiled(functions: list[str], target: Processor) -> Any:
    binding = llvm()
    parts = [text.partition("define") for text in functions]
    declarations = {line for before, _, _ in parts for line in before.splitlines()}
    bodies = [f"define{x[2]}".replace("@function", f"@function{i}") for i, x in enumerate(parts)]
    module = binding.parse_assembly("\n".join([*declarations, *bodies]))
    module.verify()
    family = binding.Target.from_triple(binding.get_process_triple())
    machine = family.create_target_machine(*target, opt=1, jit=True)
    # The loops are already as they should be. The one pass that runs puts Variables in registers.
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()
    options = binding.create_pipeline_tuning_options()
    passes.run(module, binding.create_pass_builder(machine, options))
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


@functools.cache
def driver() -> Any:
    code = Code([text := _driver()])
    run = _RUN(code.addresses[text])
    run.code = code  # type: ignore[attr-defined]
    return run
