"""What `fit` makes sure of, so that a mistake is an error and not a model that fails to learn."""

from typing import Any

import numpy as np

from ..engine.conversion import as_numbers
from ..engine.traversal import topological_order
from ..engine.value import Value
from ..nn.activations import threshold_op
from ..ops.op import Array, numbers_of
from ..optim import Optimizer


def checked_data(pair: Any, prefix: str = "") -> tuple[Array, Array]:
    """The inputs and the targets as arrays of finite numbers, with one row for each example."""
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError("fit: write validation=(x, y), the held-out inputs and their targets.")
    x, y = _checked_array(pair[0], f"{prefix}x"), _checked_array(pair[1], f"{prefix}y")
    if len(x) != len(y):
        raise ValueError(
            f"fit: {prefix}x has {len(x)} examples and {prefix}y has {len(y)}, but their lengths "
            "must be the same. Give each example one row of both."
        )
    return x, y


def _checked_array(data: Any, name: str) -> Array:
    array = as_numbers(numbers_of(data), f"fit: {name}")
    if not array.ndim or not array.size:
        raise ValueError(f"fit: {name} has shape {array.shape}: no examples. Give each one a row.")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        found = "NaN" if np.isnan(array[tuple(index)]) else "infinite"
        raise ValueError(f"fit: {name}{index} is {found}. Drop that example, or fill the entry in.")
    return np.ascontiguousarray(array)


def check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, (int, np.integer)) and count > 0):
            raise ValueError(f"fit: {name} is {count!r}. Write a whole number of 1 or more.")


def check_learnable(loss: Any, optimizer: Optimizer) -> None:
    """Look at the graph of the first batch."""
    if not isinstance(loss, Value) or loss.size != 1:
        found = f"shape {loss.shape}" if isinstance(loss, Value) else type(loss).__name__
        raise ValueError(f"fit: the loss must be a Value of one number, not {found}. Use .mean().")
    graph = topological_order(loss)
    if any(node._call.op is threshold_op for node in graph):
        raise ValueError(
            "fit: the threshold activation has no slope to learn from: its derivative is 0, so no "
            "weight below it would move. Train with 'tanh' or 'sigmoid'."
        )
    if not loss.requires_grad or set(graph).isdisjoint(optimizer.params):
        raise ValueError(
            "fit: the loss depends on none of the optimizer's parameters. They are frozen, or "
            "another model's, or this is under no_grad. Give the optimizer model.parameters()."
        )
