"""Recurrent cells. Each takes one step in time, and gates decide what its state keeps."""

from typing import Any

import numpy as np

from ..engine import Value
from ..ops.op import Array
from .activations import sigmoid, tanh
from .inputs import as_input, check_sizes, shape_error
from .layers import Init, Rng, affine, glorot, parameter, random_parameter
from .module import Module


class _Cell(Module):
    _gates: int  # how many gates' weights are stacked in each matrix

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        init: Init = glorot,
        dtype: Any = np.float64,
        rng: Rng = None,
    ) -> None:
        check_sizes(type(self).__name__, input_size, hidden_size)
        rng, rows = np.random.default_rng(rng), self._gates * hidden_size
        self.weight_ih = random_parameter("weight_ih", (rows, input_size), init, rng, dtype)
        self.weight_hh = random_parameter("weight_hh", (rows, hidden_size), init, rng, dtype)
        self.bias_ih = parameter("bias_ih", np.zeros(rows), dtype) if bias else None
        self.bias_hh = parameter("bias_hh", np.zeros(rows), dtype) if bias else None

    def _checked(self, x: Any, state: Any, parts: int, wanted: str) -> list[Array]:
        """`x` and each part of the state, which is zeros if it is None."""
        name, width = type(self).__name__, self.weight_ih.shape[1]
        x = as_input(x, name, self.weight_ih)
        if x.ndim not in (1, 2) or x.shape[-1] != width:
            step = f"one step in time, ({width},) or (batch, {width})"
            raise shape_error(name, x, step, "Loop over the steps: state = cell(x_t, state).")
        shape = (*x.shape[:-1], self.weight_hh.shape[1])
        if state is None:
            state = [np.zeros(shape)] * parts
        elif parts == 1 or not isinstance(state, (tuple, list)):
            state = [state]
        state = [as_input(part, name, self.weight_hh) for part in state]
        shapes = [part.shape for part in state]
        if shapes != [shape] * parts:
            raise ValueError(
                f"{name}: the state has shapes {shapes}, but an input of shape {x.shape} needs "
                f"{wanted} {shape}. Pass what the last step returned, or None."
            )
        return [x, *state]

    def _split(self, gates: Array) -> list[Array]:
        n = self.weight_hh.shape[1]
        return [gates[..., i * n : (i + 1) * n] for i in range(self._gates)]


class LSTMCell(_Cell):
    """One step in time: from x (batch, in) and the state (h, c), each (batch, hidden), to the next.

    The state starts at zero, and the batch axis may be left out. The weights' rows are those of the
    input gate, the forget gate, the candidate and the output gate, in that order.

    >>> cell, state = LSTMCell(3, 8, rng=0), None
    >>> for x in np.ones((20, 5, 3)):
    ...     h, c = state = cell(x, state)
    >>> h.shape
    (5, 8)
    """

    _gates = 4

    def forward(self, x: Any, hx: Any = None) -> tuple[Value, Value]:
        x, h, c = self._checked(x, hx, 2, "the pair (h, c), each")
        gates = affine(x, self.weight_ih, self.bias_ih) + affine(h, self.weight_hh, self.bias_hh)
        input_gate, forget_gate, candidate, output_gate = self._split(gates)
        c = sigmoid(forget_gate) * c + sigmoid(input_gate) * tanh(candidate)
        return sigmoid(output_gate) * tanh(c), c


class GRUCell(_Cell):
    """Like `LSTMCell`, but the state is h alone, and the rows are reset, update and candidate.

    >>> GRUCell(3, 8, rng=0)(np.ones((5, 3))).shape
    (5, 8)
    """

    _gates = 3

    def forward(self, x: Any, hx: Any = None) -> Value:
        x, h = self._checked(x, hx, 1, "one array h of shape")
        reset_x, update_x, new_x = self._split(affine(x, self.weight_ih, self.bias_ih))
        reset_h, update_h, new_h = self._split(affine(h, self.weight_hh, self.bias_hh))
        candidate = tanh(new_x + sigmoid(reset_x + reset_h) * new_h)
        return candidate + sigmoid(update_x + update_h) * (h - candidate)
