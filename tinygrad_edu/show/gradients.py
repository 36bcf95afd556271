"""How large the gradient is in each layer: the plot that shows it vanish or explode."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..engine import gradient_of
from ..extras import axes
from ..nn import Module

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 20


def plot_gradients(model: Module, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The root mean square of the current `.grad` in each layer of `model`, on a log scale.

    A layer is whatever holds parameters directly; frozen ones are left out. To compare models,
    pass the same `ax` for each, with a `label`.
    """
    sizes = _sizes(model)
    ax = axes(ax, "plot_gradients")
    is_longest = all(np.size(other.get_xdata()) <= len(sizes) for other in ax.lines)
    ax.set(yscale="log", xlabel="layer", ylabel="gradient (root mean square)")
    heights = [size if 0 < size < np.inf else np.nan for size in sizes.values()]
    (line,) = ax.plot(heights, marker="o", label=label)
    for i, size in enumerate(sizes.values()):
        if not 0 < size < np.inf:  # a log scale has no place for these, yet they matter most
            place = (i, 0.02 if size == 0 else 0.95)
            ax.annotate(f"{size:g}", place, xycoords=("data", "axes fraction"), c=line.get_color())
    if is_longest:
        ticks = range(0, len(sizes), math.ceil(len(sizes) / MOST_TICKS))
        ax.set_xticks(ticks, list(sizes)[:: ticks.step], rotation=45, ha="right", parse_math=False)
        ax.set_xlim(-0.5, len(sizes) - 0.5)
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _sizes(model: Module) -> dict[str, float]:
    if not isinstance(model, Module):
        raise TypeError(f"plot_gradients: got a {type(model).__name__}. Pass an nn.Module.")
    trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad and p.size]
    if not any(gradient_of(p) is not None for _, p in trained):
        raise ValueError(
            "plot_gradients: the model has no gradient; fit and zero_grad clear it. "
            "Call loss.backward() first."
        )
    layers: dict[str, list[np.typing.ArrayLike]] = {}
    for name, p in trained:
        grad = np.zeros(p.size) if (g := gradient_of(p)) is None else np.ravel(g)
        layers.setdefault(name.rpartition(".")[0] or name, []).append(grad)
    entries = {name: np.concatenate(grads, dtype=float) for name, grads in layers.items()}
    # hypot, since the square of a vanishing gradient would round to zero.
    return {name: np.hypot.reduce(np.abs(g)) / np.sqrt(g.size) for name, g in entries.items()}
