"""`draw`: a Value is drawn as its graph, and an MLP as its units."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from .. import nn
from ..engine.refusals import checked_seed
from ..engine.value import Value
from ..nn.linear import is_plain_mlp
from .boxes import MOST_BOXES, MOST_EDGES, boxes_of
from .drawing import Drawing
from .folding import folded
from .formulas import Writer
from .graph import check_graph, read
from .network import network
from .picture import picture

MOST_VALUES = 20_000  # before folding
_INSTEAD = (
    "Draw a part, such as one example or a few time steps, or use arrays in place of scalars."
)


def draw(
    subject: Value | nn.Module, x: Any = None, y: Any = None, *, fold: int | None = None
) -> Drawing:
    """A picture of the graph below a Value, with data and gradients, or of an MLP.

    A big graph is folded into one box for each Module; `fold` says how many levels of them, from
    the innermost. Given one example `x` (in,), an MLP shows each unit's activation, and given its
    target `y` (out,), each delta. Nothing is changed, and no `backward()` is needed first.

    >>> "grad 6" in draw(Value(3.0, label="x") ** 2).svg
    True
    """
    if isinstance(subject, nn.Module):
        if not is_plain_mlp(subject):
            raise TypeError(
                f"draw: only a plain nn.MLP is drawn as units, not a {type(subject).__name__}. "
                "For its graph, draw its output or its loss: draw(model(x))."
            )
        if fold is not None:
            raise TypeError("draw: fold is for a graph. Write draw(model(x), fold=...).")
        return network(subject, x, y)

    check_graph(subject, "draw", MOST_VALUES, _INSTEAD)
    if x is not None or y is not None:
        raise TypeError("draw: a Value takes no example. Write draw(loss) or draw(model, x, y).")
    if fold is not None and (not isinstance(fold, Integral) or fold < 0):
        raise ValueError(f"draw: fold is {fold!r}. Write how many levels to fold: 0, 1, 2, ...")
    nodes, _ = read(subject, checked_seed(subject, None, "draw") if subject.size == 1 else None)
    groups = folded(nodes, fold)
    if len(groups) <= MOST_BOXES:
        boxes = boxes_of(groups, Writer(nodes, digits=4))
        if sum(source is not None for box in boxes for source in box.inputs) <= MOST_EDGES:
            return picture(boxes, "tg.draw")
    advice = "Put repeated parts in an nn.Module, which folds" if fold is None else "Fold more"
    raise ValueError(
        f"draw: the picture would have more than {MOST_BOXES} boxes or {MOST_EDGES:,} arrows. "
        f"{advice}. {_INSTEAD}"
    )
