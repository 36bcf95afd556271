"""`watch`: measure a model's layers as it trains, to see why it does not learn."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..engine import NOT_KEPT, Node, Value, ancestors, backpropagate, gradient_of
from ..extras import extra
from ..nn import Module
from ..nn.module import listening
from ..ops.op import Array
from ..training.checks import op_name, saturated
from ..trees import leaves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PASSES = 100  # whose readings are kept
SQUASHING, RECTIFYING = ("tanh", "sigmoid"), ("relu", "maximum")
NO_PASS = "No pass was seen. Call model(x) inside the `with` block, outside no_grad."
COLUMNS = "layer", "activation", "mean", "std", "saturated", "dead", "gradient", "update/weight"
SATURATION = (
    "Saturation: {} of the outputs of {} start where the activation is flat, so little gradient "
    "gets through. Scale the inputs to about 1, or start with smaller weights."
)
DEAD = (
    "Dead units: {} of the ReLUs in {} are 0 for every example, so they get no gradient. Scale the "
    "inputs to about 1, lower the learning rate, start with biases of 0, or use nn.leaky_relu."
)
STUCK = (
    "Stuck weights: those of {} never changed. Call loss.backward() and optimizer.step(), give the "
    "optimizer every parameter, and do not cut the graph with .data or .detach(). If you meant it, "
    "freeze them."
)
PILING_UP = "Gradients pile up: each step adds to those before it. Call zero_grad() at each step."
VANISHING = "Vanishing gradients: {}. Use {} starting weights, normalization or skip connections."
EXPLODING = (
    "Exploding gradients: {}. Start with smaller weights, add normalization, or use "
    "optim.clip_grad_norm."
)
RATE = (
    "The learning rate is far too {}: a step is up to {:.2g} times the size of the weights, where "
    "about 0.001 is usual. {} it tenfold at a time."
)


@contextmanager
def watch(model: Module) -> Iterator["Record"]:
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


class Pass(NamedTuple):
    number: int
    output: Value  # held, so that backward() keeps its gradient
    node: Node
    weights: dict[Value, Node]  # each weight's Node at the time of the pass


class Reading(NamedTuple):
    """One layer in one pass. What could not be measured is NaN."""

    number: int  # of the pass
    activation: str
    mean: float
    std: float
    saturated: float  # the share of the outputs of a tanh or a sigmoid
    fired: Array  # for each ReLU, whether any example made it positive; else None
    examples: int
    gradient: float  # the norm of the gradient at the activations
    update: float  # the norm of the weights' next step, over that of the weights
    rate: float  # that step's norm over their gradient's: for plain descent, the learning rate


class Record:
    """It prints as a table with a row for each layer. `findings` says what is wrong."""

    def __init__(self, model: Module) -> None:
        named = model.named_parameters()
        matrices = [(name, p) for name, p in named if p.ndim > 1] or named
        self._model, self._names = model, {p: x.removesuffix(".weight") for x, p in matrices}
        self._unmoved = [p for p in self._names if p.requires_grad]  # by any step seen so far
        self._count = 0  # of passes so far
        self._uncleared = 0  # steps in a row that began with the last step's gradient
        self._last_look: tuple[Array, Array, int] = None, None, 0  # see _look_for_zero_grad
        self._due, self._spacing = 0.0, 0.04  # the next pass to measure: 4% after the last one
        self._layers: dict[str, list[Reading]] = {}
        self._samples: dict[str, tuple[Array, Array]] = {}  # from the last pass, for the histograms
        self._pending: Pass | None = None  # measured once backward() and a step have followed

    def _after_call(self, module: Module, result: Any) -> None:
        if module is not self._model:
            return
        outputs = [y for y in leaves(result) if isinstance(y, Value) and y.requires_grad]
        if not outputs or outputs[0].traced:
            return
        self._count += 1
        if self._pending and any(p.node.y is not x.y for p, x in self._pending.weights.items()):
            self._measure()  # the weights have taken their step
        # If no backward() has followed the pending pass, this one replaces it.
        if self._count >= self._due and (not self._pending or self._pending.node.grad is None):
            weights = {p: p.node for p in self._names}
            self._look_for_zero_grad()
            self._pending = Pass(self._count, outputs[0], outputs[0].node, weights)

    def _look_for_zero_grad(self) -> None:
        """Count a step of the last weight if its gradient grew, and nobody has cleared it since."""
        p = next((p for p in reversed(self._names) if p.requires_grad and p.node.leaf), None)
        if p is None:
            return
        now = w, g, resets = p.node.y, gradient_of(p), p.node.leaf.resets
        old_w, old_g, old_resets = self._last_look
        if g is None or not g.any() or resets != old_resets:
            self._uncleared = 0
        elif w is not old_w and g is not old_g:
            self._uncleared += 1
        self._last_look = now

    @np.errstate(all="ignore")
    def _measure(self) -> None:
        """Take a Reading of each layer in the pending pass."""
        if not self._pending:
            return
        number, _, output, old_nodes = self._pending
        self._pending = None
        self._unmoved = [p for p in self._unmoved if p.node.y is old_nodes[p].y]
        order = ancestors(output)
        layers = _outputs_of_layers(order, {node: p for p, node in old_nodes.items()})
        wanted, grads = {*layers.values(), *old_nodes.values()}, {}
        if output.grad is not None and output.grad is not NOT_KEPT:
            grads = {x: g for x, g in backpropagate(order, output.grad) if x in wanted}
        for p, node in layers.items():
            y, g, w = np.atleast_1d(node.y), grads.get(node, np.nan), old_nodes[p].y
            name = node.op.name if node.op.name in SQUASHING + RECTIFYING else ""
            units = np.moveaxis(y, 1 if y.ndim == 4 else -1, 0)  # in images, the channels
            units = units.reshape(len(units), -1)
            flat = saturated(name, y).mean() if name in SQUASHING else np.nan
            fired = units.any(axis=1) if name in RECTIFYING else None
            step = np.nan if p.node.y is w else _norm(p.node.y - w)
            update = step / (_norm(w) or np.nan)
            rate = step / _norm(grads.get(old_nodes[p], np.nan))
            activity = name, y.mean(), y.std(), flat, fired, units.shape[1]
            reading = Reading(number, *activity, _norm(g), update, rate)
            self._layers.setdefault(self._names[p], []).append(reading)
            picks = np.random.default_rng(0).choice(y.size, min(y.size, 5000), replace=False)
            self._samples[self._names[p]] = y.flat[picks], np.broadcast_to(g, y.shape).flat[picks]
        # Ever fewer passes are measured, so that a long run costs little time and no more memory.
        if any(len(passes) > MOST_PASSES for passes in self._layers.values()):
            self._layers = {name: passes[::2] for name, passes in self._layers.items()}
            self._spacing *= 2
        self._due = number * (1 + self._spacing)

    @property
    def findings(self) -> list[str]:
        """A sentence for each problem, with its cure. It is empty for a healthy net."""
        if self._uncleared >= 5:  # which would explain any other symptom
            return [PILING_UP]
        stuck = [self._names[p] for p in self._unmoved] if self._count >= 10 else []
        return list(_findings(self._layers, stuck)) if self._layers else [NO_PASS]

    def __repr__(self) -> str:
        rows = [list(COLUMNS)]
        for name, passes in self._layers.items():
            last, update = passes[-1], _median(x.update for x in passes)
            shares = [f"{x:.0%}" for x in (last.saturated, _dead_share(passes))]
            numbers = f"{last.mean:.2g}", f"{last.std:.2g}", *shares, f"{last.gradient:.1e}"
            rows.append([name, last.activation or "-", *numbers, f"{update:.1e}"])
        widths = [max(map(len, column)) + 2 for column in zip(*rows)]
        cells = [[x if x not in ("nan", "nan%") else "-" for x in row] for row in rows]
        table = ["".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return "\n".join(table + [f"\n{finding}" for finding in self.findings])

    def plot(self) -> "Axes":
        """Plot the activations, their gradients and the updates. Returns the first Axes."""
        if not self._layers:
            raise ValueError(f"watch: there is nothing to plot. {NO_PASS}")
        pyplot, names = extra("matplotlib.pyplot", "Record.plot"), list(self._samples)
        size = 10, np.clip(0.3 * len(names) + 1, 3.5, 20)
        left, middle, right = pyplot.subplots(1, 3, figsize=size, layout="constrained")[1]
        for row, (name, (y, g)) in enumerate(self._samples.items()):
            color = pyplot.get_cmap("plasma")(0.2 + 0.7 * row / len(names))
            for ax, x in (left, y), (middle, np.log10(np.abs(g[g != 0]))):
                x = x[np.isfinite(x)]
                if x.size:
                    pad = 0.01 * (np.abs(x).max() or 1)  # so that equal entries make a thin bar
                    counts, edges = np.histogram(x, 30, (x.min() - pad, x.max() + pad))
                    heights = row - 0.85 * counts / counts.max()
                    ax.stairs(heights, edges, baseline=row, fc=color, ec=color, fill=True, lw=0.8)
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
    """For each weight W, the Node of tanh(W @ x + b), or of W @ x if no activation follows."""
    # A gate is a sigmoid that multiplies another signal, as in an LSTM. It may saturate on purpose.
    products = [node.inputs for node in order if op_name(node) == "multiply"]
    gates = {x for pair in products if all(x.needs_grad for x in pair) for x in pair}
    layers, latest = {}, None
    for node in order:
        used = [weights[x] for x in node.inputs if x in weights]
        if used and node.op.name in ("transpose", "reshape", "astype"):  # W.T stands for W
            weights[node] = used[0]
        elif used:
            latest = used[0]
            layers[latest] = node
        elif latest is not None and op_name(node) in SQUASHING + RECTIFYING:
            if node not in gates:
                layers[latest] = node
            latest = None
    return dict(sorted(layers.items(), key=lambda layer: layer[1].time))


def _norm(x: Array) -> Array:
    return np.linalg.norm(np.asarray(x, float).ravel())


def _dead_share(passes: list[Reading]) -> float:
    """The share of ReLUs that none of the last 200 or so examples made positive."""
    fired, examples = False, 0
    for reading in reversed(passes):
        if examples < 200 and np.shape(reading.fired) == np.shape(passes[-1].fired) != ():
            fired, examples = fired | reading.fired, examples + reading.examples
    return 1 - float(np.mean(fired)) if examples >= 16 else np.nan


def _median(numbers: Iterable[float]) -> float:
    measured = [x for x in numbers if not np.isnan(x)]
    return float(np.median(measured)) if measured else np.nan


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _findings(layers: dict[str, list[Reading]], stuck: list[str]) -> Iterator[str]:
    """A sentence for each problem. The limits are wide, so that a healthy net gets none."""
    *hidden, output = layers
    errors = [x.gradient for x in layers[output]]  # we never see the loss, but these follow it
    remaining = _median(errors[-3:]) / (errors[0] or np.nan)
    learns = remaining < 2 / 3 and len(errors) >= 10
    if stuck:
        yield STUCK.format(_listed(stuck))
    # Saturation counts only at the start: a net that has learned its task may rightly saturate.
    flat = {name: x for name in hidden if (x := layers[name][0].saturated) > 1 / 3}
    most_dead = 0.9 if learns else 0.5  # a deep net can learn well with most of its ReLUs off
    dead = {name: x for name in layers if (x := _dead_share(layers[name])) > most_dead}
    for sentence, shares in (SATURATION, flat), (DEAD, dead):
        if shares:
            yield sentence.format(f"{np.mean([*shares.values()]):.0%}", _listed([*shares]))

    # A net that learns may have outgrown a bad start. The very last pass may lack a backward().
    when = -2 if learns else 0
    reached = [name for name in hidden if layers[name][when].gradient > 0] or [output]
    first, last = reached[0], reached[-1]
    ratio = layers[first][when].gradient / (layers[last][when].gradient or np.nan)
    cut_off = [name for name in hidden if all(x.gradient == 0 for x in layers[name])]
    updates = [_median(x.update for x in one_pass) for one_pass in zip(*layers.values())]
    largest = np.fmax.reduce(updates)
    has_sigmoid = any(layers[name][0].activation == "sigmoid" for name in hidden)
    cure = "tanh or ReLU in place of sigmoid, larger random" if has_sigmoid else "larger random"
    steps_help = remaining < (0.5 if len(errors) >= 10 else 1)
    # Small steps at an ordinary rate mean only that the net has converged.
    has_small_rate = any(_median(x.rate for x in passes) < 9e-4 for passes in layers.values())
    if ratio < 1e-2 or ratio > 1e2:
        symptom = f"the gradient at {first} is {ratio:.2g} times that at {last}"
        yield VANISHING.format(symptom, cure) if ratio < 1 else EXPLODING.format(symptom)
    elif largest > 1 and not steps_help:
        yield RATE.format("high", largest, "Lower")
    elif flat or dead:
        return  # they would explain each of the symptoms below
    elif cut_off and len(errors) > 2 and errors[-1] > 0:
        yield VANISHING.format(f"the gradient at {cut_off[-1]} is always 0", cure)
    elif largest < 1e-4 and has_small_rate:
        yield RATE.format("low", largest, "Raise")
    elif broken := [name for name in layers if not np.isfinite(layers[name][-1].mean)]:
        yield f"{broken[0]} gives NaN or infinity. Check its inputs."
