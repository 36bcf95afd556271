"""Arrays whose numbers do not exist yet: where each will lie in memory, and with what strides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...ops.op import Array, Shape
from .ir import Vector


@dataclass(eq=False)
class Tensor:
    """`layout` is a NumPy array that is never read. Transposing, slicing or broadcasting it makes
    NumPy work out the strides of the view, and keeps every view inside its memory."""

    layout: Array
    parent: Tensor | None = None  # of a view: the Tensor that owns the memory
    jumps: Tensor | None = None  # of x[indices]: how many bytes further on each entry lies
    is_constant: bool = False  # if so, `layout` does hold its numbers

    # An elementwise result is only a formula of its inputs, until some step needs its numbers.
    formula: Callable[..., Vector] | None = None
    inputs: tuple[Tensor, ...] = ()
    is_pending: bool = False

    # Its place at run time: in which of the call's arrays, and how many bytes in.
    slot: int | None = None
    start: int = 0

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.layout.shape, self.layout.dtype

    @property
    def owner(self) -> Tensor:
        return self.parent or self

    @property
    def offset(self) -> int:
        """How many bytes into its owner's slot it starts."""
        within = self.layout.ctypes.data - self.parent.layout.ctypes.data if self.parent else 0
        return self.owner.start + (within if self.layout.size else 0)

    def view(self, layout: Array) -> Tensor:
        """The Tensor for `layout`, which NumPy has cut from this one's."""
        return Tensor(layout, self.owner)

    def __getitem__(self, index: Any) -> Tensor:
        return self.view(self.layout[index])

    def broadcast_to(self, shape: Shape) -> Tensor:
        return self if shape == self.shape else self.view(np.broadcast_to(self.layout, shape))

    @property
    def mT(self) -> Tensor:
        return self.view(self.layout.mT)


def empty(shape: Shape, dtype: Any, order: Any = "C") -> Tensor:
    if np.dtype(dtype).kind not in "biuf":  # an object is a pointer, which it is unsafe to move
        raise TypeError(f"native: arrays of {dtype} have no machine code. Leave out native=True.")
    return Tensor(np.empty(shape, dtype, order))


def constant(numbers: Any, dtype: Any = None) -> Tensor:
    return Tensor(np.array(numbers, dtype, order="C"), is_constant=True)
