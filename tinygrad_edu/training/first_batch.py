"""The graph of the first batch shows the slips that would leave a model silently untrained."""

import warnings
from typing import Any

import numpy as np

from .. import trees
from ..engine import Node, Value, ancestors
from ..nn import Module
from ..ops.op import Array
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
    graph = ancestors(loss.node)
    for node in graph:
        _check_op(node)
    in_the_model = ancestors(*(y.node for y in trees.leaves(predictions) if isinstance(y, Value)))
    leaves = [node for node in graph if node.leaf and node.needs_grad and node.time < began]
    _check_made_in_forward(model, graph, began)
    _check_optimizer(model, optimizer, leaves, set(in_the_model))
    _check_saturation(x, in_the_model)


def op_name(node: Node) -> str:
    return node.op.name if node.op else ""


def _check_op(node: Node) -> None:
    if op_name(node) == "threshold":
        raise ValueError(
            "fit: the threshold activation has no slope to learn from: its derivative is 0, so no "
            "weight below it would move. Train with 'tanh' or 'sigmoid'."
        )
    if op_name(node) in ON_LOGITS:
        logits = node.inputs[0]
        while op_name(logits) in KEEP_THE_NUMBERS:
            logits = logits.inputs[0]
        if op_name(logits) in ("softmax", "sigmoid", "expit"):
            raise ValueError(
                f"fit: the model ends in a {op_name(logits)}, but {op_name(node)} takes logits and "
                f"makes probabilities of them itself. Remove the {op_name(logits)} from the model, "
                "and apply it to the predictions when you need probabilities."
            )


def _check_made_in_forward(model: Module, graph: list[Node], began: int) -> None:
    """No optimizer can hold a parameter that the forward pass has only just made."""
    if not (young := {node.leaf for node in graph if node.leaf and node.time > began}):
        return
    for name, p in model.named_parameters():
        if p.node.leaf in young:
            raise ValueError(
                f"fit: forward made the parameter {name!r}, which would never be trained. Make it "
                "in __init__, or call the model once before fit and before making the optimizer."
            )
    for layer in {id(layer): layer for node in graph for layer, _ in node.notes}.values():
        if any(p.node.leaf in young for p in layer.parameters()):
            raise ValueError(
                f"fit: forward makes a new {type(layer).__name__} at every call, which would never "
                "be trained. Build it in __init__, and keep it as an attribute."
            )


def _check_optimizer(
    model: Module, optimizer: Optimizer, leaves: list[Node], in_the_model: set[Node]
) -> None:
    names = {p.node.leaf: name for name, p in model.named_parameters()}
    stepped, used = {p.node.leaf for p in optimizer.params}, {node.leaf for node in leaves}
    if stepped.isdisjoint(used):
        raise ValueError(
            "fit: the loss depends on none of the optimizer's parameters. They are frozen, or "
            "another model's, or this is under no_grad. Give the optimizer model.parameters()."
        )
    is_stale = bool(stepped - used - names.keys())
    for node in [node for node in leaves if node.leaf not in stepped]:
        # To leave a part out is fine, unless it was added or thawed later, or replaced another.
        is_newer = max(node.time, node.leaf.thawed_at) > optimizer.made_at
        if node.leaf in names and (is_newer or is_stale):
            raise ValueError(
                f"fit: the optimizer no longer matches the model, and would never move "
                f"{names[node.leaf]!r}. Make it after adding, replacing or thawing a layer."
            )
        if node.leaf not in names and node in in_the_model:
            raise ValueError(
                f"fit: the model uses a Value of shape {node.y.shape} that it does not hold, such "
                "as a global, which would be neither trained nor saved. Make it, or its layer, an "
                "attribute of the model; or freeze it with requires_grad = False."
            )


def saturated(name: str, y: Array) -> Array:
    """Where the output `y` of a tanh or a sigmoid has a slope under 2% of its greatest."""
    return np.abs(y if name == "tanh" else 2 * y - 1) > 0.99


def _check_saturation(x: Array, graph: list[Node]) -> None:
    units = [node for node in graph if op_name(node) in ("tanh", "sigmoid")]
    if not units or (largest := np.abs(x, dtype=float).max()) < 10:
        return
    if (share := saturated(op_name(units[0]), units[0].y).mean()) > 0.5:
        warnings.warn(
            f"fit: the features reach {largest:.3g}, and {share:.0%} of the first "
            f"{op_name(units[0])} layer's outputs start saturated, with almost no slope to learn "
            "from. Scale the features, as with (x - x.mean(axis=0)) / x.std(axis=0).",
            stacklevel=10,  # the user's call of fit
        )
