"""One graph for a whole step: pick the batch, find the gradients, and apply the optimizer's update.

Its outputs are its next inputs, so machine code can repeat it without coming back to Python.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from .. import trees
from ..compiler.guard import Guard
from ..compiler.native import compiled, substituted
from ..compiler.simplify import simplify
from ..compiler.trace import Trace
from ..engine import Node, Value, read_only
from ..ops.op import Array, TraceError
from ..optim import Optimizer, copied_state
from ..optim.packing import Pack, store, weights_of


class Update:
    """An optimizer's `update` as a pure function of the weights, state, gradients and rate."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        # A copy without the rate and the state. Those are data, and a guard must not watch them.
        self.settings = settings = object.__new__(type(optimizer))

        def function(weights: list[Array], states: Any, grads: list[Array], lr: Array) -> Any:
            with_rate, states = object.__new__(type(settings)), list(map(copied_state, states))
            vars(with_rate).update(vars(settings), _lr=lr)
            new = map(with_rate.update, weights, grads, states)
            return [w.reshape(old.shape) for w, old in zip(new, weights)], states

        self.function = function
        self.guard = Guard(function, self.arguments([]), {})

    def arguments(self, packs: list[Pack]) -> tuple[Any, ...]:
        """For `function`, as things stand now. The weights stand in for their gradients."""
        optimizer = self.optimizer
        vars(self.settings).update(vars(optimizer), _lr=None, _states=None)
        weights = tuple(weights_of(pack) for pack in packs)
        states = trees.apply(_as_numpy, tuple(optimizer._states.get(pack) for pack in packs))
        return weights, states, weights, np.float64(optimizer.lr)

    @np.errstate(all="ignore")
    def traced(self, packs: list[Pack]) -> Trace:
        """Call this after a real step, by which time any side effect has shown itself."""
        kind, arguments = type(self.optimizer), self.arguments(packs)
        for name in ("step", "zero_grad"):
            if getattr(kind, name) is not getattr(Optimizer, name) or name in vars(self.optimizer):
                raise TraceError(f"The optimizer has a {name}() of its own.")
        self.guard.refuse_changes()
        self.guard = Guard(self.function, arguments, {})
        if len(self.guard.data) != len(trees.leaves(arguments)):
            raise TraceError("The optimizer's state is not all numbers.")
        return Trace(self.guard, self.function(*arguments))


class TrainingLoop:
    """The traces of the loss and of the update, joined and compiled.

    `data` is x, y, and a table with a row of example numbers for each batch. `share` is how much
    one batch's loss counts in the epoch's.
    """

    @np.errstate(all="ignore")
    def __init__(self, loss: Trace, update: Update, data: list[Array], share: float) -> None:
        self.guard, self.update, self.optimizer = loss.guard, update, update.optimizer
        trained = [node.leaf for node in loss.trained]
        self.packs = [p for p in self.optimizer._states if p[0].node.leaf in trained]
        equations = update.traced(self.packs)
        weights, states, _, lr = trees.apply(_stand_in, update.guard.args)
        x, y, batches, step, total = map(_stand_in, [*data, np.int64(0), np.float64(0)])

        # Each parameter becomes a slice of its pack. Any other Value, if frozen say, is an input.
        slices = {
            p.node.leaf: vector.reshape(-1)[end - p.size : end].reshape(p.shape).node
            for pack, vector in zip(self.packs, weights)
            for p, end in zip(pack, np.cumsum([p.size for p in pack]).tolist())
        }
        if len(loss.guard.data) != 2 or not slices.keys() <= set(trained):
            raise TraceError("The examples or the parameters are not all inputs of the trace.")
        read = {node: x.given for t in (loss, equations) for node, x in t.inputs.items()}
        others = {n: v for n, v in read.items() if isinstance(v, Value) and n.leaf not in slices}
        self.others = list(others.values())

        def applied(trace: Trace, *arguments: Any) -> list[Value]:
            new = {node: slices.get(node.leaf, node) for node in trace.inputs}
            new |= zip(trace.inputs, (v.node for v in trees.leaves(arguments)))
            return list(map(Value.from_node, substituted(new, trace.outputs)))

        value, *found = applied(loss, x[batches[step]], y[batches[step]])
        gradient = dict(zip(trained, found))
        parts = [[gradient[p.node.leaf] for p in pack] for pack in self.packs]
        grads: list[Any] = [np.concatenate(g, axis=None) if len(g) > 1 else g[0] for g in parts]
        old, new = trees.leaves((weights, states)), applied(equations, weights, states, grads, lr)
        if [(v.shape, v.dtype.kind) for v in old] != [(v.shape, v.dtype.kind) for v in new]:
            raise TraceError("The optimizer's state changes its form from step to step.")
        new = [v.astype(like.dtype) for v, like in zip(new, old)]
        new += step + 1, total + share * value.reshape(()).astype(float)

        inputs = [*(v.node for v in (*old, step, total, x, y, batches, lr)), *others]
        outputs = simplify(inputs, [v.node for v in (*new, *grads)])
        self.program = compiled(inputs, outputs[: len(new)], checked=outputs, finite=True)

    def is_current(self) -> bool:
        """Whether the code still does what an eager step would. A callback can change that."""
        self.arguments = self.update.arguments(self.packs)
        return bool(
            self.guard.check(self.guard.args, {}) and self.update.guard.check(self.arguments, {})
        )

    def run(self, data: list[Array], step: int, count: int, total: float) -> tuple[int, float]:
        """Just after `is_current`. Returns how many steps were taken, and the new total loss."""
        weights, states, _, lr = self.arguments
        state = [*trees.leaves((weights, states)), np.int64(step), np.float64(total)]
        rest = [*data, lr, *(v.node.y for v in self.others)]
        done, last = self.program.repeat(count, state, rest)
        if done:
            self.store(last)
            self.all_but_the_last_step = partial(self.program.repeat, done - 1, state, rest)
        return done, float(last[-1])

    def store(self, state: list[Array]) -> None:
        """Give the model and the optimizer the program's numbers. A count is a Python int again."""
        supply, states = map(read_only, state), self.optimizer._states.copy()

        def renewed(old: Any) -> Any:
            return next(supply).item() if type(old) in (bool, int, float) else next(supply)

        for pack in self.packs:
            store(pack, next(supply))
        self.optimizer._states = states | {p: trees.apply(renewed, states[p]) for p in self.packs}


def _as_numpy(x: Any) -> Any:
    return np.asarray(x)[()] if type(x) in (bool, int, float) else x


def _stand_in(x: Array) -> Value:
    return Value.from_node(Node(read_only(np.asarray(x, order="C").view()), traced=True))
