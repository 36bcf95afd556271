"""`watch`: measure a model's layers as it trains, to see why it does not learn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import NOT_KEPT, Node, Value, ancestors, backpropagate
from ..extras import extra
from ..nn import Module
from ..nn.module import listening
from ..ops.op import Array
from ..training.checks import op_name, saturated
from ..trees import leaves
from .findings import Reading, dead_share, findings, median

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PASSES = 100  # whose readings are kept
SQUASHING, RECTIFYING = ("tanh", "sigmoid"), ("relu", "maximum")
NO_PASS = "No pass was seen. Call model(x) inside the `with` block, outside no_grad."
COLUMNS = "layer", "activation", "mean", "std", "saturated", "dead", "gradient", "update/weight"


@contextmanager
def watch(model: Module) -> Iterator[Record]:
    """Measure the activations, gradients and updates of `model` in the passes within `with`.

    >>> from tinygrad_edu import fit, nn
    >>> model = nn.MLP([1, 8, 1], "relu", rng=0)
    >>> model.layers[0].bias.data = -5
    >>> with watch(model) as record:
    ...     history = fit(model, [[0], [1]], [[1], [2]])
    >>> record.findings[0][:45]
    'Dead units: 100% of the ReLUs in layers.0 are'
    """
    if not isinstance(model, Module):
        raise TypeError(f"watch: got a {type(model).__name__}. Pass an nn.Module.")
    record = Record(model)
    try:
        with listening(record._after_call):
            yield record
    finally:
        record._measure()


class Record:
    """It prints as a table with a row for each layer. `findings` says what is wrong."""

    def __init__(self, model: Module) -> None:
        named = model.named_parameters()
        matrices = [(name, p) for name, p in named if p.ndim > 1] or named
        self._model, self._names = model, {p: x.removesuffix(".weight") for x, p in matrices}
        self._count, self._next, self._spacing = 0, 0.0, 0.04  # of passes: so far, and to measure
        self._layers: dict[str, list[Reading]] = {}
        self._samples: dict[str, tuple[Array, Array]] = {}  # from the last pass, for the histograms
        # A pass waits for backward() and a step. Holding its Value makes backward() keep a .grad.
        self._waiting: tuple[int, Value, Node] | None = None  # its number, and its output
        self._weights: dict[Value, Node] = {}  # as they were in that pass

    def _after_call(self, module: Module, result: Any) -> None:
        if module is not self._model:
            return
        outputs = [y for y in leaves(result) if isinstance(y, Value) and y.requires_grad]
        if not outputs or outputs[0].traced:
            return
        self._count += 1
        if any(p.node.y is not x.y for p, x in self._weights.items()):  # a step has been taken
            self._measure()
        # A pass that no backward() has followed gives way to this one.
        if self._count >= self._next and (not self._waiting or self._waiting[2].grad is None):
            self._waiting = self._count, outputs[0], outputs[0].node
            self._weights = {p: p.node for p in self._names}

    @np.errstate(all="ignore")
    def _measure(self) -> None:
        """Take a Reading of each layer in the pass that is waiting."""
        if not self._waiting:
            return
        (number, _, output), before = self._waiting, self._weights
        self._waiting, self._weights = None, {}
        order = ancestors(output)
        layers = _outputs_of_layers(order, {node: p for p, node in before.items()})
        wanted, grads = {*layers.values(), *before.values()}, {}
        if output.grad is not None and output.grad is not NOT_KEPT:
            grads = {x: g for x, g in backpropagate(order, output.grad) if x in wanted}
        for p, node in layers.items():
            y, g, w = np.atleast_1d(node.y), grads.get(node, np.nan), before[p].y
            name = node.op.name if node.op.name in SQUASHING + RECTIFYING else ""
            units = np.moveaxis(y, 1 if y.ndim == 4 else -1, 0)  # in images, the channels
            units = units.reshape(len(units), -1)
            flat = saturated(name, y).mean() if name in SQUASHING else np.nan
            fired = units.any(axis=1) if name in RECTIFYING else None
            step = np.nan if p.node.y is w else _norm(p.node.y - w)
            update, rate = step / (_norm(w) or np.nan), step / _norm(grads.get(before[p], np.nan))
            forward = y.mean(), y.std(), flat, fired, units.shape[1]
            reading = Reading(number, name, *forward, _norm(g), update, rate)
            self._layers.setdefault(self._names[p], []).append(reading)
            some = np.random.default_rng(0).choice(y.size, min(y.size, 5000), replace=False)
            self._samples[self._names[p]] = y.flat[some], np.broadcast_to(g, y.shape).flat[some]
        # Ever fewer passes are measured, so that a long run costs little time and no more memory.
        if any(len(passes) > MOST_PASSES for passes in self._layers.values()):
            self._layers = {name: passes[::2] for name, passes in self._layers.items()}
            self._spacing *= 2
        self._next = number * (1 + self._spacing)

    @property
    def findings(self) -> list[str]:
        """A sentence for each problem, with its cure. It is empty for a healthy net."""
        return list(findings(self._layers)) if self._layers else [NO_PASS]

    def __repr__(self) -> str:
        rows = [list(COLUMNS)]
        for name, passes in self._layers.items():
            last, update = passes[-1], median(x.update for x in passes)
            shares = [f"{x:.0%}" for x in (last.saturated, dead_share(passes))]
            numbers = f"{last.mean:.2g}", f"{last.std:.2g}", *shares, f"{last.gradient:.1e}"
            rows.append([name, last.activation or "-", *numbers, f"{update:.1e}"])
        widths = [max(map(len, column)) + 2 for column in zip(*rows)]
        cells = [[x if x not in ("nan", "nan%") else "-" for x in row] for row in rows]
        table = ["".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(table + [f"\n{finding}" for finding in self.findings])

    def plot(self) -> Axes:
        """Plot the activations, their gradients and the updates. Returns the first Axes."""
        if not self._layers:
            raise ValueError(f"watch: there is nothing to plot. {NO_PASS}")
        pyplot, names = extra("matplotlib.pyplot", "Record.plot"), list(self._samples)
        size = 10, np.clip(0.3 * len(names) + 1, 3.5, 20)
        left, middle, right = pyplot.subplots(1, 3, figsize=size, layout="constrained")[1]
        for row, (name, (y, g)) in enumerate(self._samples.items()):
            color = pyplot.get_cmap("plasma")(0.2 + 0.7 * row / len(names))
            for ax, x in (left, y), (middle, np.log10(np.abs(g[g != 0]))):
                if (x := x[np.isfinite(x)]).size:
                    pad = 0.01 * (np.abs(x).max() or 1)  # so that equal entries make a thin bar
                    counts, edges = np.histogram(x, 30, (x.min() - pad, x.max() + pad))
                    heights = row - 0.85 * counts / counts.max()
                    ax.stairs(heights, edges, baseline=row, color=color, fill=True, linewidth=0.8)
            updates = [(x.number, x.update) for x in self._layers[name]]
            right.plot(*zip(*updates), ".-", color=color, markersize=3)
        rows = {"ylim": (len(names) - 0.8, -1), "yticks": []}
        left.set(title="activations", xlabel="value", **rows)
        left.set_yticks(np.arange(len(names)) - 0.3, names, parse_math=False)
        middle.set(title="their gradients", xlabel="$\\log_{10}$ of the size", **rows)
        right.axhline(1e-3, color="grey", linestyle=":")  # the usual size
        right.set(title="update / weight", xlabel="pass", yscale="log")
        return left


def _outputs_of_layers(order: list[Node], weights: dict[Node, Value]) -> dict[Value, Node]:
    """For each weight, the activation after its last use; or with none, the op that used it."""
    # A gate is a sigmoid that multiplies another signal, as in an LSTM. It may saturate on purpose.
    products = [node.inputs for node in order if op_name(node) == "multiply"]
    gates = {x for pair in products if all(x.needs_grad for x in pair) for x in pair}
    layers, latest = {}, None
    for node in order:
        used = [weights[x] for x in node.inputs if x in weights]
        if used and node.op.name in ("transpose", "reshape", "astype"):  # W.T stands for W
            weights[node] = used[0]
        elif used:
            layers[latest := used[0]] = node
        elif latest is not None and op_name(node) in SQUASHING + RECTIFYING:
            if node not in gates:
                layers[latest] = node
            latest = None
    return dict(sorted(layers.items(), key=lambda layer: layer[1].time))


def _norm(x: Array) -> Array:
    return np.linalg.norm(np.asarray(x, float).ravel())
