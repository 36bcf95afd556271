"""From IR to code that runs: what the processor can do, LLVM itself, and the way in from Python."""

import ctypes
import functools
from typing import Any, NamedTuple

from ...extras import extra
from .ir import Function

llvm = extra("llvmlite.binding", "Native code", "native")
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# What Python calls takes two tuples of arrays and a count, and returns a count.
ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.py_object, ctypes.c_int64)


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
def processor() -> Processor:
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def address_of_numbers(code: Function, arrays: str, slot: int) -> str:
    """`arrays[slot].ctypes.data`. In C, a tuple ends in its items; an array begins with that."""
    array = code.emit(f"load ptr, ptr {code.offset(arrays, tuple.__basicsize__ + 8 * slot)}")
    return code.emit(f"load ptr, ptr {code.offset(array, object.__basicsize__)}")


def machine_code(text: str) -> Any:
    """The functions of `text`, compiled. They last for as long as the object that is returned."""
    module = llvm.parse_assembly(text)
    module.verify()
    family = llvm.Target.from_triple(llvm.get_process_triple())
    target = family.create_target_machine(*processor(), opt=1, jit=True)
    # The loops are already as they should be. The one pass that runs puts Variables in registers.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    return engine
