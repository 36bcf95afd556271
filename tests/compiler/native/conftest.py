import platform

import pytest

from tests.helpers import absent, peer

# Each is a part of what any later x86 processor can do. The last needs AVX2 to run.
PROCESSORS = {"baseline": ("x86-64", ""), "AVX2": ("x86-64", "+avx,+avx2,+fma")}


@pytest.fixture(autouse=True)
def machine():
    peer("llvmlite")
    from tinygrad_edu.compiler.native import machine

    return machine


@pytest.fixture(params=["this processor", "baseline", "AVX2", "tiles for AVX-512"])
def each_processor(request, machine, monkeypatch):
    """Code for a processor with fewer features than this one, or cut for one with more."""
    if request.param == "tiles for AVX-512":  # LLVM splits the wide vectors to fit this processor
        monkeypatch.setattr(machine.Processor, "register_bytes", 64)
        monkeypatch.setattr(machine.Processor, "registers", 32)
    elif request.param in PROCESSORS:
        if platform.machine() not in ("x86_64", "AMD64"):
            absent("this is not an x86 processor")
        if request.param == "AVX2" and "+avx2" not in machine.processor().features:
            absent("this processor has no AVX2")
        lesser = machine.Processor(*PROCESSORS[request.param])
        monkeypatch.setattr(machine, "processor", lambda: lesser)
