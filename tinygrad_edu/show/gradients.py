"""How large the gradient is in each layer: the plot that shows it vanish or explode."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..engine import gradient_of
from ..extras import axes
from ..nn import Module
from ..ops.op import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 20


def plot_gradients(model: Module, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The root mean square of the current `.grad` in each layer of `model`, on a log scale.

    A layer is whatever holds parameters directly; frozen ones are left out. To compare models,
    pass the same `ax` for each, with a `label`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"plot_gradients: got a {type(model).__name__}. Pass an nn.Module.")
    if all(gradient_of(p) is None for p in model.parameters() if p.requires_grad and p.size):
        raise ValueError(
            "plot_gradients: the model has no gradient; fit and zero_grad clear it. "
            "Call loss.backward() first."
        )
    layers: dict[str, list[Array]] = {}
    for name, p in model.named_parameters():
        if p.requires_grad and p.size:
            layer = name.rpartition(".")[0] or name
            layers.setdefault(layer, []).append(np.ravel(p.grad))
    grads = {name: np.concatenate(parts, dtype=float) for name, parts in layers.items()}
    # hypot, since the square of a vanishing gradient would round to zero.
    sizes = {name: np.hypot.reduce(np.abs(g)) / np.sqrt(g.size) for name, g in grads.items()}

    ax = axes(ax, "plot_gradients")
    ax.set(yscale="log", xlabel="layer", ylabel="gradient (root mean square)")
    heights = [size if 0 < size < np.inf else np.nan for size in sizes.values()]
    (line,) = ax.plot(heights, marker="o", label=label)
    for i, size in enumerate(sizes.values()):
        if not 0 < size < np.inf:  # a log scale has no place for these, yet they matter most
            place = (i, 0.02 if size == 0 else 0.95)
            ax.annotate(f"{size:g}", place, xycoords=("data", "axes fraction"), c=line.get_color())
    if all(np.size(other.get_xdata()) <= len(sizes) for other in ax.lines):  # the deepest model
        ticks = range(0, len(sizes), math.ceil(len(sizes) / MOST_TICKS))
        ax.set_xticks(ticks, list(sizes)[:: ticks.step], rotation=45, ha="right", parse_math=False)
        ax.set_xlim(-0.5, len(sizes) - 0.5)
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax
