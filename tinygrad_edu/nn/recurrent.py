"""The long short-term memory cell."""

from typing import Any

import numpy as np

from ..engine.value import Value
from ..ops.op import Array
from .activations import sigmoid, tanh
from .inputs import as_input, check_sizes, misfit
from .linear import affine
from .module import Module
from .parameters import Init, Rng, drawn, glorot, parameter


class LSTMCell(Module):
    """One step in time: from x (batch, in) and the state (h, c), each (batch, hidden), to the next.

    The state starts at zero, and the batch axis may be left out. The weights' rows are those of the
    input gate, the forget gate, the candidate and the output gate, in that order.

    >>> cell, state = LSTMCell(3, 8, rng=0), None
    >>> for x in np.ones((20, 5, 3)):
    ...     h, c = state = cell(x, state)
    >>> h.shape
    (5, 8)
    """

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
        check_sizes("LSTMCell", input_size, hidden_size)
        rng, rows = np.random.default_rng(rng), 4 * hidden_size
        self.weight_ih = drawn("weight_ih", (rows, input_size), init, rng, dtype)
        self.weight_hh = drawn("weight_hh", (rows, hidden_size), init, rng, dtype)
        self.bias_ih = parameter(np.zeros(rows), "bias_ih", dtype) if bias else None
        self.bias_hh = parameter(np.zeros(rows), "bias_hh", dtype) if bias else None

    def forward(self, x: Any, hx: Any = None) -> tuple[Value, Value]:
        x, h, c = self._checked(x, hx)
        gates = affine(x, self.weight_ih, self.bias_ih) + affine(h, self.weight_hh, self.bias_hh)
        n = h.shape[-1]
        write, keep, candidate, show = (gates[..., i * n : (i + 1) * n] for i in range(4))
        c = sigmoid(keep) * c + sigmoid(write) * tanh(candidate)
        return sigmoid(show) * tanh(c), c

    def _checked(self, x: Any, hx: Any) -> list[Array]:
        x, width = as_input(x, "LSTMCell", self.weight_ih), self.weight_ih.shape[1]
        if x.ndim not in (1, 2) or x.shape[-1] != width:
            wanted = f"one step in time, ({width},) or (batch, {width})"
            raise misfit("LSTMCell", x, wanted, "Loop over the steps: state = cell(x_t, state).")
        shape = (*x.shape[:-1], self.weight_hh.shape[1])
        if hx is None:
            hx = [np.zeros(shape)] * 2
        parts = hx if isinstance(hx, (tuple, list)) else [hx]
        state = [as_input(part, "LSTMCell", self.weight_hh) for part in parts]
        if (shapes := [part.shape for part in state]) != [shape, shape]:
            raise ValueError(
                f"LSTMCell: the state has shapes {shapes}, but an input of shape {x.shape} needs "
                f"the pair (h, c), each {shape}. Pass what the last step returned, or None."
            )
        return [x, *state]
