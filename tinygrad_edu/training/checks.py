"""What `fit` makes sure of in its arguments, before it changes anything."""

from typing import Any

import numpy as np

from ..conversion import as_numbers
from ..nn import Module
from ..nn.tables import columns_of, in_column_order
from ..ops.op import Array, numbers_of
from ..optim import Optimizer

Data = tuple[Array, Array]  # the inputs and the targets, with a row of each for every example


def check_settings(model: Any, loss: Any, optimizer: Any, callback: Any, **counts: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit: the model is a {type(model).__name__}. Subclass nn.Module.")
    if not callable(loss):
        raise TypeError(f"fit: loss is {loss!r}. Pass a function, such as nn.mse.")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"fit: optimizer is {optimizer!r}. Write optim.Adam(model.parameters()).")
    if not (callback is None or callable(callback)):
        raise TypeError(f"fit: callback is {callback!r:.60}. Pass one function of the history.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, (int, np.integer)) and count > 0):
            raise ValueError(f"fit: {name} is {count!r}. Write a whole number of 1 or more.")


def checked_data(model: Module, x: Any, y: Any, validation: Any) -> tuple[Data, Data | None]:
    """The training and the validation data, as arrays of finite numbers with the same columns."""
    columns = model.input_columns or columns_of(x), target_columns(model, y)
    data = _checked_pair(x, y, columns, "")
    if validation is None:
        return data, None
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError("fit: write validation=(x, y), the held-out inputs and their targets.")
    return data, _checked_pair(validation[0], validation[1], columns, "validation ")


def target_columns(model: Module, y: Any) -> tuple[str, ...] | None:
    """The column names of `y`: in the order of an earlier `fit`, if it had the same ones."""
    earlier, given = model._target_columns, columns_of(y)
    return earlier if earlier and given and sorted(earlier) == sorted(given) else given


def _checked_pair(x: Any, y: Any, columns: tuple[Any, Any], prefix: str) -> Data:
    inputs = _checked_array(x, columns[0], f"fit: {prefix}x")
    targets = _checked_array(y, columns[1], f"fit: {prefix}y")
    if len(inputs) != len(targets):
        raise ValueError(
            f"fit: {prefix}x has {len(inputs)} examples and {prefix}y has {len(targets)}, but "
            "their lengths must be the same. Give each example one row of both."
        )
    both_have_an_index = hasattr(x, "iloc") and hasattr(y, "iloc")
    if both_have_an_index and not x.index.equals(y.index) and set(x.index) == set(y.index):
        raise ValueError(
            f"fit: {prefix}y has the index of {prefix}x in another order, so examples would get "
            "each other's targets. Pass y.loc[x.index], or y.to_numpy() to go by position."
        )
    return inputs, targets


def _checked_array(data: Any, columns: tuple[str, ...] | None, who: str) -> Array:
    if columns_of(data) is not None:
        data = in_column_order(data, columns, who)
    array = as_numbers(numbers_of(data), who)
    if not array.ndim or not array.size:
        lack = "no columns" if array.ndim and len(array) else "no examples"
        raise ValueError(f"{who} has shape {array.shape}: {lack}. Give each example a row.")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        found = "NaN" if np.isnan(array[tuple(index)]) else "infinite"
        raise ValueError(f"{who}{index} is {found}. Drop that example, or fill the entry in.")
    return np.ascontiguousarray(array)
