"""Two plots of a model: the gradient in each layer, and the class at each point of a plane."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from ..engine import gradient_of, no_grad
from ..extras import axes, extra
from ..nn.inputs import columns_of, in_column_order
from ..ops.conversion import as_floats
from ..ops.op import Array, numbers_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GRID = 150  # points along each side


def plot_gradients(model: nn.Module, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The root mean square of the current `.grad` in each layer of `model`, on a log scale.

    A layer is whatever holds parameters directly; frozen ones are left out. To compare models,
    pass the same `ax` for each, with a `label`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"plot_gradients: got a {type(model).__name__}. Pass an nn.Module.")
    trained = [(name, p) for name, p in model.named_parameters() if p.requires_grad and p.size]
    if all(gradient_of(p) is None for _, p in trained):
        raise ValueError(
            "plot_gradients: the model has no gradient; fit and zero_grad clear it. "
            "Call loss.backward() first."
        )
    layers: dict[str, list[Array]] = {}
    for name, p in trained:
        layers.setdefault(name.rpartition(".")[0] or name, []).append(np.ravel(p.grad))
    grads = [np.concatenate(parts, dtype=float) for parts in layers.values()]
    # hypot, since the square of a vanishing gradient would round to zero.
    sizes = [np.hypot.reduce(np.abs(g)) / np.sqrt(g.size) for g in grads]

    ax = axes(ax, "plot_gradients")
    ax.set(yscale="log", xlabel="layer", ylabel="gradient (root mean square)")
    (line,) = ax.plot([x if 0 < x < np.inf else np.nan for x in sizes], marker="o", label=label)
    for i, size in enumerate(sizes):
        if not 0 < size < np.inf:  # a log scale has no place for these, yet they matter most
            place = (i, 0.02 if size == 0 else 0.95)
            ax.annotate(f"{size:g}", place, xycoords=("data", "axes fraction"), c=line.get_color())
    if len(sizes) >= max(np.size(x.get_xdata()) for x in ax.lines):  # the deepest names the ticks
        ticks = range(0, len(sizes), (len(sizes) - 1) // 20 + 1)  # at most 20
        ax.set_xticks(ticks, [*layers][:: ticks.step], rotation=45, ha="right", parse_math=False)
        ax.set_xlim(-0.5, len(sizes) - 0.5)
    if label is not None:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def plot_boundary(model: Callable[[Any], Any], x: Any, y: Any, ax: Axes | None = None) -> Axes:
    """The class that `model` gives each point of the plane, under the data `x` (n, 2) and `y`.

    With one output, `y` holds two different numbers. With several, the greatest wins, and `y` holds
    class numbers (n,) or one-hot rows. For an MLP, a strip shows what each unit of the first hidden
    layer computes, and a dashed line where its net input is 0.
    """
    who = "plot_boundary"
    x, y = checked_data(model, x, y, who)
    if x.shape[1:] != (2,):
        raise ValueError(f"{who}: x has shape {x.shape}. Pass n points in the plane, (n, 2).")
    ticks, grid = grid_around(x, GRID)
    outputs = predictions(model, np.concatenate([x, grid]), who)
    if np.isnan(outputs).any():
        raise ValueError(f"{who}: the model returns NaN in this part of the plane.")
    classes = Classes(outputs, y, who)
    ax = axes(ax, who)
    classes.draw_regions(ax, ticks, outputs[len(x) :])
    classes.draw_points(ax, ticks, x)
    if isinstance(model, nn.MLP) and len(model.layers) > 1:
        _hidden_units(ax, model, ticks, grid)
    return ax


def checked_data(model: Any, x: Any, y: Any, who: str) -> tuple[Array, Array]:
    """`x` with its columns in the model's order, and `y` as a matrix."""
    if columns_of(x) is not None:
        x = in_column_order(x, getattr(model, "input_columns", None), who)
    x, y = as_floats(numbers_of(x), who), as_floats(numbers_of(y), who)
    if not (x.ndim and x.size) or y.shape[:1] != x.shape[:1] or y.ndim > 2:
        raise ValueError(
            f"{who}: x has shape {x.shape} and y {y.shape}. Pass n points in the plane, "
            "(n, 2), and the class of each, (n,)."
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise ValueError(f"{who}: the data holds NaN or infinity. Drop those rows.")
    return x, y.reshape(len(y), -1)


def grid_around(x: Array, count: int) -> tuple[Array, Array]:
    """`count` ticks along each feature of `x`, and the grid of points where the ticks cross."""
    margin = 0.15 * np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1)
    ticks = np.linspace(x.min(axis=0) - margin, x.max(axis=0) + margin, count).reshape(count, -1).T
    return ticks, np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, *x.shape[1:])


def predictions(model: Callable[[Any], Any], points: Array, who: str) -> Array:
    """The outputs (n, outputs) in eval mode, so that Dropout is off and BatchNorm is unchanged."""
    modules = model.modules() if isinstance(model, nn.Module) else []
    training = [module for module in modules if module.training]
    try:
        for module in training:
            module.training = False
        with no_grad():
            outputs = as_floats(numbers_of(model(points)), who)
    finally:
        for module in training:
            module.training = True
    if outputs.shape[:1] != points.shape[:1]:
        raise ValueError(
            f"{who}: for {len(points)} points the model returned shape {outputs.shape}. Pass a "
            "model that maps a batch of n points to numbers (n, outputs)."
        )
    return outputs.reshape(len(points), -1)


class Classes:
    """Reads a model's outputs as classes. The first len(y) `outputs` are those for the data."""

    def __init__(self, outputs: Array, y: Array, who: str) -> None:
        count = outputs.shape[1]
        if count == 1:
            self.names = np.unique(y)
            if len(self.names) != 2 or y.shape[1] != 1:
                raise ValueError(
                    f"{who}: one output tells two classes apart, but y has {len(self.names)} "
                    f"different values in shape {y.shape}. Pass one of two labels for each point, "
                    "or give the model an output per class."
                )
            self.labels, self.threshold, at_x = y[:, 0], self.names.mean(), outputs[: len(y)]
            # For the labels 0 and 1, we read the output as a logit if that fits them better.
            is_logit = np.linalg.norm(nn.sigmoid(at_x) - y) < np.linalg.norm(at_x - y)
            if self.names.tolist() == [0, 1] and outputs.min() < 0 and is_logit:
                self.threshold = 0
        else:
            self.names = np.arange(count)
            self.labels = y.argmax(axis=1) if y.shape[1] == count else y[:, 0]
            if y.shape[1] not in (1, count) or not np.isin(self.labels, self.names).all():
                raise ValueError(
                    f"{who}: the model has {count} outputs, which y does not fit. Pass whole "
                    f"numbers from 0 to {count - 1}, or one-hot rows (n, {count})."
                )
        palette = extra("matplotlib", who).colormaps["tab10" if count <= 10 else "tab20"]
        self.colors = [palette(k % palette.N) for k in range(len(self.names))]

    def draw_regions(self, ax: Axes, ticks: Array, outputs: Array) -> None:
        """Tint the grid by the class that wins in `outputs`, with a line between classes."""
        if outputs.shape[1] == 1:
            outputs = np.hstack([np.full_like(outputs, self.threshold), outputs])
        scores = outputs.reshape(ticks.shape[1], ticks.shape[1], -1)
        for k, color in enumerate(self.colors):
            lead = scores[..., k] - np.delete(scores, k, axis=-1).max(axis=-1)  # over the next best
            if (lead > 0).any():
                ax.contourf(*ticks, lead, [0, np.inf], colors=[color], alpha=0.22)
            _zero_line(ax, ticks, lead, colors="black", linewidths=1.5)

    def draw_points(self, ax: Axes, ticks: Array, x: Array) -> None:
        for name, color in zip(self.names, self.colors):
            points = x[self.labels == name].T
            ax.scatter(*points, color=color, edgecolors="white", zorder=3, label=f"{name:g}")
        ax.set(xlim=ticks[0, [0, -1]], ylim=ticks[1, [0, -1]], xlabel="$x_0$", ylabel="$x_1$")
        style: Any = {"fontsize": "small", "frameon": False, "borderpad": 0, "handlelength": 1}
        ax.legend(title="class", loc="lower left", bbox_to_anchor=(1, 0), **style)  # hides no point


def _zero_line(ax: Axes, ticks: Array, heights: Array, **style: Any) -> None:
    if heights.min() < 0 < heights.max():
        ax.contour(*ticks, heights, [0], **style)


def _hidden_units(ax: Axes, model: nn.MLP, ticks: Array, grid: Array) -> None:
    """A small picture of each unit's activation, in a strip above the plane."""
    with no_grad():
        net_input = model.layers[0](grid)
        both = net_input, model.activation(net_input)
    nets, activations = (np.transpose(numbers_of(v)).reshape(-1, GRID, GRID) for v in both)
    count = min(len(nets), 16)
    columns = min(max(count, 5), 8)
    rows, height = (1, 0.17) if count <= columns else (2, 0.14)  # as a share of the Axes
    low, high = ticks[1, [0, -1]]
    ax.set_ylim(low, low + (high - low) / (0.94 - rows * height))
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    title = f"the first 16 of {len(nets)} hidden units" if len(nets) > 16 else "hidden units"
    ax.text(0.01, 0.99, f"{title} (red: positive)", transform=ax.transAxes, va="top", size="small")
    for unit in range(count):
        row, column = divmod(unit, columns)
        corner = (column + 0.06) / columns, 0.955 - (row + 1) * height
        panel = ax.inset_axes((*corner, 0.88 / columns, 0.92 * height), xticks=[], yticks=[])
        limit = np.abs(activations[unit]).max() or 1
        style: Any = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "aspect": "auto"}
        panel.imshow(activations[unit], origin="lower", extent=(*ax.get_xlim(), low, high), **style)
        for target in (ax, panel):
            _zero_line(target, ticks, nets[unit], colors="0.4", linewidths=0.8, linestyles="--")
