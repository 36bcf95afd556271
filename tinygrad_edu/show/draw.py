"""`draw`: a Value is drawn as its graph, and a stack of Linear layers as its units."""

from numbers import Integral
from typing import Any

from .. import nn
from ..engine import Value, checked_seed
from .drawing import Drawing
from .folding import folded
from .formulas import Writer
from .graph import Graph
from .network import network
from .numerals import BLANK
from .picture import MOST_BOXES, MOST_EDGES, boxes_of, picture

_INSTEAD = (
    "Draw a part, such as one example or a few time steps, or use arrays in place of scalars."
)


def draw(
    subject: Value | nn.Module,
    x: Any = None,
    y: Any = None,
    *,
    fold: int | None = None,
    grads: str = "computed",
) -> Drawing:
    """A picture of the graph below a Value, with data and gradients, or of a network's units.

    `grads` are "computed" afresh, the "current" `.grad` as it stands, or "blank" for a worksheet.

    A big graph is folded into one box for each Module; `fold` says how many levels of them, from
    the innermost. Given one example `x` (in,), an MLP or a Sequential shows each unit's activation,
    and given its target `y` (out,), each delta. Nothing is changed.

    >>> "grad 6" in draw(Value(3.0, label="x") ** 2).svg
    True
    """
    if grads not in ("computed", "current", "blank"):
        raise ValueError(f"draw: grads is {grads!r}. Write 'computed', 'current' or 'blank'.")
    if isinstance(subject, nn.Module):
        if fold is not None or grads == "current":
            option = "grads='current'" if fold is None else "fold=..."
            raise TypeError(f"draw: {option} is for a graph. Write draw(model(x), {option}).")
        return network(subject, x, y, blank=grads == "blank")

    graph = Graph(subject, "draw", _INSTEAD)
    if x is not None or y is not None:
        raise TypeError("draw: a Value takes no example. Write draw(loss) or draw(model, x, y).")
    if fold is not None and (not isinstance(fold, Integral) or fold < 0):
        raise ValueError(f"draw: fold is {fold!r}. Write how many levels to fold: 0, 1, 2, ...")
    if grads == "current":
        graph.read_current_gradients()
    elif grads == "blank":
        for node in graph.nodes:
            node.grad = BLANK if node.needs_grad else None
    elif subject.size == 1:
        graph.backpropagate(checked_seed(subject.node.y, None, "draw"))
    groups = folded(graph.nodes, fold)
    if len(groups) <= MOST_BOXES:
        boxes = boxes_of(groups, Writer(graph.nodes, digits=4))
        if sum(source is not None for box in boxes for source in box.inputs) <= MOST_EDGES:
            return picture(boxes, "tg.draw")
    advice = "Put repeated parts in an nn.Module, which folds" if fold is None else "Fold more"
    raise ValueError(
        f"draw: the picture would have more than {MOST_BOXES} boxes or {MOST_EDGES:,} arrows. "
        f"{advice}. {_INSTEAD}"
    )
