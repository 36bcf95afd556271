"""What a classifier makes of the plane, and what each of its hidden units contributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from ..engine import no_grad
from ..extras import axes, extra
from ..ops.op import Array
from .numerals import plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 150  # points along each side
UNITS_IN_A_ROW, MOST_UNITS = 8, 16


def plot_boundary(model: Callable[[Any], Any], x: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The class that `model` gives each point of the plane, under the data `x` (n, 2) and `y`.

    With one output, `y` holds two different numbers. With several, the greatest wins, and `y` holds
    class numbers (n,) or one-hot rows. For an MLP, a strip shows what each unit of the first hidden
    layer computes, and a dashed line where its net input is 0.
    """
    x, y = _plain(x), _plain(y)
    if x.ndim != 2 or x.shape[1] != 2 or not len(x) or y.shape[:1] != x.shape[:1] or y.ndim > 2:
        raise ValueError(
            f"plot_boundary: x has shape {x.shape} and y {y.shape}. Pass n points in the plane, "
            "(n, 2), and the class of each, (n,)."
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError("plot_boundary: the data holds NaN or infinity. Drop those rows.")
    margin = 0.15 * np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    sides = np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, GRID).T
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    outputs = _predictions(model, np.concatenate([x, grid]))
    y = y.reshape(len(y), -1)
    scores, classes, names = (_two_classes if outputs.shape[1] == 1 else _many_classes)(outputs, y)
    scores = scores[len(x) :].reshape(GRID, GRID, -1)

    ax = axes(ax, "plot_boundary")
    colors = extra("matplotlib", "plot_boundary").colormaps["tab10" if len(names) < 11 else "tab20"]
    for k, name in enumerate(names):
        color = colors(k % colors.N)
        lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)
        if (lead > 0).any():
            ax.contourf(*sides, lead, [0, np.inf], colors=[color], alpha=0.22)
        _zero_line(ax, sides, lead, colors="black", linewidths=1.5)
        ax.scatter(*x[classes == k].T, color=color, edgecolors="white", zorder=3, label=name)
    ax.set(xlim=sides[0, [0, -1]], ylim=sides[1, [0, -1]], xlabel="$x_0$", ylabel="$x_1$")
    beside: Any = {"loc": "lower left", "bbox_to_anchor": (1, 0)}  # where it hides no point
    ax.legend(title="class", fontsize="small", frameon=False, borderpad=0, handlelength=1, **beside)
    if isinstance(model, nn.MLP) and len(model.layers) > 1:
        _hidden_units(ax, model, sides, grid)
    return ax


def _plain(x: Any) -> Array:
    return plain(x, "plot_boundary")


def _predictions(model: Callable[[Any], Any], points: Array) -> Array:
    """(points, outputs), in eval mode: Dropout would blur them, and BatchNorm learn from them."""
    modules = model.modules() if isinstance(model, nn.Module) else []
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        with no_grad():
            outputs = _plain(model(points))
    finally:
        for module in training:
            module.training = True
    if outputs.shape[:1] != points.shape[:1] or np.isnan(outputs).any():
        raise ValueError(
            f"plot_boundary: for {len(points)} points the model returned NaN or the wrong shape, "
            f"{outputs.shape}. Pass a model that maps a batch (n, 2) to numbers (n, outputs)."
        )
    return outputs.reshape(len(points), -1)


def _two_classes(outputs: Array, y: Array) -> tuple[Array, Array, list[str]]:
    """A score for each class at each point, the class of each example, and the classes' names."""
    targets = np.unique(y)
    if len(targets) != 2 or y.shape[1] != 1:
        raise ValueError(
            f"plot_boundary: one output tells two classes apart, but y has {len(targets)} "
            f"different values in shape {y.shape}. Pass one of two labels for each point, or "
            "give the model an output per class."
        )
    level, seen = targets.mean(), outputs[: len(y)]
    # For the labels 0 and 1, the output may be a logit. It is, if that reading fits them better.
    is_logit = np.linalg.norm(nn.sigmoid(seen) - y) < np.linalg.norm(seen - y)
    if targets.tolist() == [0, 1] and outputs.min() < 0 and is_logit:
        level = 0
    scores = np.hstack([np.full_like(outputs, level), outputs])
    return scores, y[:, 0] == targets[1], [f"{target:g}" for target in targets]


def _many_classes(outputs: Array, y: Array) -> tuple[Array, Array, list[str]]:
    count = outputs.shape[1]
    classes = y.argmax(axis=1) if y.shape[1] == count else y[:, 0]
    if y.shape[1] not in (1, count) or not np.isin(classes, range(count)).all():
        raise ValueError(
            f"plot_boundary: the model has {count} outputs, which y does not fit. Pass whole "
            f"numbers from 0 to {count - 1}, or one-hot rows (n, {count})."
        )
    return outputs, classes, [str(k) for k in range(count)]


def _zero_line(ax: Axes, sides: Array, heights: Array, **style: Any) -> None:
    if heights.min() < 0 < heights.max():
        ax.contour(*sides, heights, [0], **style)


def _hidden_units(ax: Axes, model: nn.MLP, sides: Array, grid: Array) -> None:
    """A small picture of each unit's activation, in a strip above the plane."""
    with no_grad():
        net_input = model.layers[0](grid)
        nets, activations = (
            _plain(v).T.reshape(-1, GRID, GRID) for v in (net_input, model.activation(net_input))
        )
    count = min(len(nets), MOST_UNITS)
    columns = min(max(count, 5), UNITS_IN_A_ROW)
    height = 0.17 if count <= columns else 0.14
    strip = height * -(-count // columns) + 0.06
    low, high = sides[1, [0, -1]]
    ax.set_ylim(low, low + (high - low) / (1 - strip))
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    title = (
        "hidden units" if count == len(nets) else f"the first {count} of {len(nets)} hidden units"
    )
    ax.text(0.01, 0.99, f"{title} (red: positive)", transform=ax.transAxes, va="top", size="small")
    for unit in range(count):
        row, column = divmod(unit, columns)
        corner = (column + 0.06) / columns, 0.955 - (row + 1) * height
        panel = ax.inset_axes((*corner, 0.88 / columns, 0.92 * height), xticks=[], yticks=[])
        reach = np.abs(activations[unit]).max() or 1
        style: Any = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "aspect": "auto"}
        panel.imshow(activations[unit], origin="lower", extent=(*ax.get_xlim(), low, high), **style)
        for target in (ax, panel):
            _zero_line(target, sides, nets[unit], colors="0.4", linewidths=0.8, linestyles="--")
