"""The mistakes that `fit` looks for: in its arguments, the data, and the first batch's graph."""

import warnings
from typing import Any

import numpy as np

from .. import trees
from ..engine import Node, Value, ancestors
from ..nn import Module
from ..nn.inputs import columns_of, in_column_order
from ..ops.conversion import as_numbers
from ..ops.op import Array, Shape, numbers_of
from ..optim import Optimizer

Data = tuple[Array, Array]  # the inputs and the targets, with a row of each for every example
Columns = tuple[str, ...] | None  # their names, if the data is a table
_ARITHMETIC = ("add", "subtract", "multiply", "divide")


def check_settings(
    model: Any, loss: Any, optimizer: Any, callback: Any, compile: Any, counts: dict[str, Any]
) -> None:
    if not isinstance(model, Module):
        raise TypeError(f"fit: the model is a {type(model).__name__}. Subclass nn.Module.")
    if not callable(loss):
        raise TypeError(f"fit: loss is {loss!r}. Pass a function, such as nn.mse.")
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"fit: optimizer is {optimizer!r}. Write optim.Adam(model.parameters()).")
    if not (callback is None or callable(callback)):
        raise TypeError(f"fit: callback is {callback!r:.60}. Pass one function of the history.")
    if isinstance(compile, str) and compile != "native":
        raise ValueError(f"fit: compile is {compile!r}. Write False, True or 'native'.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, (int, np.integer)) and count > 0):
            raise ValueError(f"fit: {name} is {count!r}. Write a whole number of 1 or more.")


def column_names(model: Module, x: Any, y: Any) -> tuple[Columns, Columns]:
    """The column names of `x` and `y`. An earlier `fit` fixes the order, unless `y`'s are new."""
    earlier, targets = model._target_columns, columns_of(y)
    if earlier and targets and sorted(earlier) == sorted(targets):
        targets = earlier
    return model.input_columns or columns_of(x), targets


def checked_data(pair: Any, columns: tuple[Columns, Columns], prefix: str) -> Data:
    """The inputs and the targets as arrays of finite numbers, with their columns in order."""
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError("fit: write validation=(x, y), the held-out inputs and their targets.")
    x, y = pair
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


def _checked_array(data: Any, columns: Columns, who: str) -> Array:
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


def check_first_batch(
    model: Module, optimizer: Optimizer, batch: Data, predictions: Any, loss: Any, began: int
) -> None:
    """Refuse what would leave the model untrained. The forward pass started at time `began`."""
    if not isinstance(loss, Value) or loss.size != 1:
        found = f"shape {loss.shape}" if isinstance(loss, Value) else type(loss).__name__
        raise ValueError(f"fit: the loss must be a Value of one number, not {found}. Use .mean().")
    graph = ancestors(loss.node)
    forward = ancestors(*(y.node for y in trees.leaves(predictions) if isinstance(y, Value)))
    for node in graph:
        _check_op(node)
    _check_made_in_forward(model, graph, began)
    trainable = [node for node in graph if node.leaf and node.needs_grad and node.time < began]
    _check_optimizer(model, optimizer, trainable, set(forward))
    _check_broadcast(set(graph) - set(forward), getattr(predictions, "shape", ()), batch[1].shape)
    _check_saturation(batch[0], forward)


def op_name(node: Node) -> str:
    return node.op.name if node.op else ""


def _check_op(node: Node) -> None:
    if op_name(node) == "threshold":
        raise ValueError(
            "fit: the threshold activation has no slope to learn from: its derivative is 0, so no "
            "weight below it would move. Train with 'tanh' or 'sigmoid'."
        )
    if op_name(node) in ("cross_entropy", "binary_cross_entropy_with_logits"):
        logits = node.inputs[0]
        while op_name(logits) in ("reshape", "transpose", "index"):  # which change no number
            logits = logits.inputs[0]
        if op_name(logits) in ("softmax", "sigmoid", "expit"):
            raise ValueError(
                f"fit: the model ends in a {op_name(logits)}, but {op_name(node)} takes logits and "
                f"makes probabilities of them itself. Remove the {op_name(logits)} from the model, "
                "and apply it to the predictions when you need probabilities."
            )


def _check_broadcast(loss_graph: set[Node], predictions: Shape, targets: Shape) -> None:
    """In a loss of the user's, `predictions - targets` may make (32, 32) of (32, 1) and (32,)."""
    n = targets[0]
    column_and_row = {(n, 1), (n,)}
    if n == 1 or {predictions, targets} != column_and_row:
        return
    for node in loss_graph:
        trains = [x.needs_grad for x in node.inputs]
        is_square = node.y.shape == (n, n) and op_name(node) in _ARITHMETIC
        if is_square and {x.y.shape for x in node.inputs} == column_and_row and not all(trains):
            raise ValueError(
                f"fit: predictions have shape {predictions} and targets {targets}, so the loss "
                "sets every prediction against every target. Give y the predictions' shape. If "
                "you do mean every pair, write the row as row[None, :]."
            )


def _check_made_in_forward(model: Module, graph: list[Node], began: int) -> None:
    """No optimizer can hold a parameter that the forward pass has only just made."""
    new = {node.leaf for node in graph if node.leaf and node.time > began}
    for name, p in model.named_parameters():
        if p.node.leaf in new:
            raise ValueError(
                f"fit: forward made the parameter {name!r}, which would never be trained. Make it "
                "in __init__, or call the model once before fit and before making the optimizer."
            )
    called = {id(layer): layer for node in graph for layer, _ in node.returned_by}
    for layer in called.values():
        if new and any(p.node.leaf in new for p in layer.parameters()):
            raise ValueError(
                f"fit: forward makes a new {type(layer).__name__} at every call, which would never "
                "be trained. Build it in __init__, and keep it as an attribute."
            )


def _check_optimizer(
    model: Module, optimizer: Optimizer, trainable: list[Node], forward: set[Node]
) -> None:
    names = {p.node.leaf: name for name, p in model.named_parameters()}
    stepped, used = {p.node.leaf for p in optimizer.params}, {node.leaf for node in trainable}
    if stepped.isdisjoint(used):
        raise ValueError(
            "fit: the loss depends on none of the optimizer's parameters. They are frozen, or "
            "another model's, or this is under no_grad. Give the optimizer model.parameters()."
        )
    holds_a_removed_layer = bool(stepped - used - names.keys())
    for node in [node for node in trainable if node.leaf not in stepped]:
        # The user may leave a parameter out on purpose, but not one that came after the optimizer.
        is_newer = max(node.time, node.leaf.thawed_at) > optimizer.made_at
        if node.leaf in names and (is_newer or holds_a_removed_layer):
            raise ValueError(
                f"fit: the optimizer no longer matches the model, and would never move "
                f"{names[node.leaf]!r}. Make it after adding, replacing or thawing a layer."
            )
        if node.leaf not in names and node in forward:
            raise ValueError(
                f"fit: the model uses a Value of shape {node.y.shape} that it does not hold, such "
                "as a global, which would be neither trained nor saved. Make it, or its layer, an "
                "attribute of the model; or freeze it with requires_grad = False."
            )


def saturated(name: str, y: Array) -> Array:
    """Where the output `y` of a tanh or a sigmoid has a slope under 2% of its greatest."""
    return np.abs(y if name == "tanh" else 2 * y - 1) > 0.99


def _check_saturation(x: Array, forward: list[Node]) -> None:
    first = next((node for node in forward if op_name(node) in ("tanh", "sigmoid")), None)
    if first is None:
        return
    largest, share = np.abs(x, dtype=float).max(), saturated(op_name(first), first.y).mean()
    if largest >= 10 and share > 0.5:
        warnings.warn(
            f"fit: the features reach {largest:.3g}, and {share:.0%} of the first "
            f"{op_name(first)} layer's outputs start saturated, with almost no slope to learn "
            "from. Scale the features, as with (x - x.mean(axis=0)) / x.std(axis=0).",
            stacklevel=9,  # the user's call of fit
        )
