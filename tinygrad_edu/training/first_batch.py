"""The graph of the first batch shows the slips that would leave a model silently untrained."""

import warnings
from typing import Any

import numpy as np

from ..engine import Value, trees
from ..engine.traversal import topological_order
from ..nn import Module
from ..ops.op import Array, numbers_of
from ..optim import Optimizer

ON_LOGITS = ("cross_entropy", "binary_cross_entropy_with_logits")
KEEP_THE_NUMBERS = ("reshape", "transpose", "index")


def check_first_batch(
    model: Module, optimizer: Optimizer, x: Array, predictions: Any, loss: Any, began: int
) -> None:
    """`began` is the time at which the forward pass did. A younger leaf is not a parameter."""
    if not isinstance(loss, Value) or loss.size != 1:
        found = f"shape {loss.shape}" if isinstance(loss, Value) else type(loss).__name__
        raise ValueError(f"fit: the loss must be a Value of one number, not {found}. Use .mean().")
    graph = topological_order(loss)
    for v in graph:
        _check_op(v)
    outputs = [y for y in trees.leaves(predictions) if isinstance(y, Value)]
    in_the_model = {v for y in outputs for v in topological_order(y)}
    leaves = [v for v in graph if v.requires_grad and not v._call.parents and v._time < began]
    _check_optimizer(model, optimizer, leaves, in_the_model)
    _check_saturation(x, [v for v in graph if v in in_the_model])


def op_name(v: Value) -> str:
    return v._call.op.name if v._call.parents else ""


def _check_op(v: Value) -> None:
    if op_name(v) == "threshold":
        raise ValueError(
            "fit: the threshold activation has no slope to learn from: its derivative is 0, so no "
            "weight below it would move. Train with 'tanh' or 'sigmoid'."
        )
    if op_name(v) in ON_LOGITS:
        logits = v._call.parents[0]
        while logits is not None and op_name(logits) in KEEP_THE_NUMBERS:
            logits = logits._call.parents[0]
        if logits is not None and op_name(logits) in ("softmax", "sigmoid", "expit"):
            raise ValueError(
                f"fit: the model ends in a {op_name(logits)}, but {op_name(v)} takes logits and "
                f"makes probabilities of them itself. Remove the {op_name(logits)} from the model, "
                "and apply it to the predictions when you need probabilities."
            )


def _check_optimizer(
    model: Module, optimizer: Optimizer, leaves: list[Value], in_the_model: set[Value]
) -> None:
    names, stepped = {p: name for name, p in model.named_parameters()}, set(optimizer.params)
    if stepped.isdisjoint(leaves):
        raise ValueError(
            "fit: the loss depends on none of the optimizer's parameters. They are frozen, or "
            "another model's, or this is under no_grad. Give the optimizer model.parameters()."
        )
    # To leave a part out is fine, unless the optimizer holds another that has left the model.
    is_stale = bool(stepped.difference(names, leaves))
    for p in leaves:
        if p not in stepped and p in names and is_stale:
            raise ValueError(
                f"fit: the optimizer no longer matches the model, and would never move "
                f"{names[p]!r}. Make it after the last change to the model's layers."
            )
        if p not in stepped and p not in names and p in in_the_model:
            raise ValueError(
                f"fit: the model uses a Value of shape {p.shape} that it does not hold, as through "
                "a closure or a global, so it would be neither trained nor saved. Make it, or its "
                "layer, an attribute of the model; or freeze it with requires_grad = False."
            )


def saturated(name: str, y: Array) -> Array:
    """Where the output `y` of a tanh or a sigmoid has a slope under 2% of its greatest."""
    return np.abs(y if name == "tanh" else 2 * y - 1) > 0.99


def _check_saturation(x: Array, graph: list[Value]) -> None:
    units = [v for v in graph if op_name(v) in ("tanh", "sigmoid")]
    if not units or (largest := np.abs(x, dtype=float).max()) < 10:
        return
    if (share := saturated(op_name(units[0]), numbers_of(units[0])).mean()) > 0.5:
        warnings.warn(
            f"fit: the features reach {largest:.3g}, and {share:.0%} of the first "
            f"{op_name(units[0])} layer's outputs start saturated, with almost no slope to learn "
            "from. Scale the features, as with (x - x.mean(axis=0)) / x.std(axis=0).",
            stacklevel=10,  # the user's call of fit
        )
