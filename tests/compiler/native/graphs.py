"""Runs a function as machine code, with no eager pass behind it that could hide a fault."""

import numpy as np
import pytest

from tests.helpers import peer
from tinygrad_edu import Value
from tinygrad_edu.compiler.simplify import Simplified
from tinygrad_edu.engine import Node, read_only


@np.errstate(all="ignore")
def traced(f, arrays):
    """The Nodes that go into `f`, and those that come out. Each holds the engine's numbers."""
    inputs = [Node(read_only(np.array(x)), traced=True) for x in arrays]
    for x in inputs:
        x.needs_grad = x.y.dtype.kind == "f"
    return inputs, [y.node for y in f(*map(Value.from_node, inputs))]


def lowered(f, *arrays):
    peer("llvmlite")
    from tinygrad_edu.compiler.native import Program

    inputs, outputs = traced(f, arrays)
    return Program(inputs, Simplified(inputs, outputs).outputs, checked=[])


def assert_native_is_eager(f, first, *others):
    """`f` gives a list of Values. It is compiled for the `first` arguments, and run on each."""
    program = lowered(f, *first)
    for arrays in map(list, (first, *others)):
        try:
            expected = [y.y for y in traced(f, arrays)[1]]
        except ValueError:  # the function refuses these numbers, and so must the program
            with pytest.raises(FloatingPointError):
                program(*arrays)
            continue
        try:
            results = program(*arrays)
        except FloatingPointError:  # which leaves the call to the engine
            assert any(np.isnan(x).any() for x in arrays)
            continue
        for ours, theirs in zip(results, expected, strict=True):
            is_single = np.float32 in [x.dtype for x in (theirs, *arrays)]
            tolerance = 2e-4 if is_single else 1e-11
            scale = np.max(np.abs(theirs, dtype=float), initial=1, where=np.isfinite(theirs))
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale)
    return program
