import platform

import pytest

from tests.helpers import absent, peer

# Features that any later x86 processor has too, and the bytes in a register.
PROCESSORS = {"baseline": ("", 16), "AVX2": ("+avx,+avx2,+fma", 32)}


@pytest.fixture(autouse=True)
def machine():
    peer("llvmlite")
    from tinygrad_edu.compiler.native import ir

    return ir


@pytest.fixture(params=["this processor", "baseline", "AVX2", "tiles for AVX-512"])
def each_processor(request, machine, monkeypatch):
    """Code for a processor with fewer features than this one, or cut for one with more."""
    if request.param == "tiles for AVX-512":  # LLVM splits the wide vectors to fit this processor
        monkeypatch.setattr(machine, "REGISTER_BYTES", 64)
        monkeypatch.setattr(machine, "REGISTERS", 32)
    elif request.param in PROCESSORS:
        if platform.machine() not in ("x86_64", "AMD64"):
            absent("this is not an x86 processor")
        if request.param == "AVX2" and "+avx2" not in machine.FEATURES:
            absent("this processor has no AVX2")
        features, register_bytes = PROCESSORS[request.param]
        monkeypatch.setattr(machine, "CPU", "x86-64")
        monkeypatch.setattr(machine, "FEATURES", features)
        monkeypatch.setattr(machine, "REGISTER_BYTES", register_bytes)
        monkeypatch.setattr(machine, "REGISTERS", 16)
