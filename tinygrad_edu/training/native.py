"""`fit(compile="native")`: many steps in a row as machine code, with ordinary steps in between.

An ordinary step takes whatever the machine code cannot: the first batch, a short one, and one that
meets a NaN or a bad label. So the run raises the same errors, and ends the same way, as any other.
"""

import time
from functools import partial
from typing import Any

import numpy as np

from .. import nn, trees
from ..compiler.guard import Guard
from ..compiler.native import Program, substituted
from ..compiler.simplify import Simplified
from ..compiler.trace import Trace
from ..engine import Node, Value, assign, read_only
from ..ops.op import Array, TraceError
from ..ops.undefined import NanInReplay
from ..optim import Optimizer, copied_state, packing
from .loop import CompiledStep, Loss, Run
from .progress import Progress

SECONDS_PER_CALL = 0.05  # between returns to Python, for Ctrl-C and the progress bar
STEPS_PER_TRACE = 1000  # compiling takes about as long as this many ordinary small steps


class NativeRun(Run):
    def __init__(self, model: nn.Module, loss: Loss, optimizer: Optimizer) -> None:
        super().__init__(model, loss, optimizer, compile=True)
        self.loop: TrainingLoop | None = None
        self.traces, self.trace_at_step = 0, 1.0
        self.steps_per_call = 1
        self.last_call: Any = None, None  # the Snapshot before the last native call, and its loop

    def run_steps(self, x: Array, y: Array, order: Array, size: int, bar: Progress) -> float:
        size = min(size, len(x))
        full_batches = order[: len(x) // size * size].reshape(-1, size)
        data = [x, y, full_batches]
        done, total = 0, 0.0
        while done * size < len(x):
            rows = order[done * size : (done + 1) * size]
            is_full = len(rows) == size
            count, loss = self.native_steps(data, done) if is_full else (0, 0.0)
            if not count:
                batch = x.take(rows, axis=0), y.take(rows, axis=0)
                must_trace = is_full and not self.loop and self.steps >= self.trace_at_step
                loss = self.step_and_trace(batch, data) if must_trace else self.step(*batch)
                count = 1
            done += count
            total += self.batch_weight(rows, x) * loss
            bar.advance(count)
        return total

    def native_steps(self, data: list[Array], start: int) -> tuple[int, float]:
        """Go on from batch `start`. Returns how many steps were taken, and their summed loss."""
        if not self.loop or not self.loop.is_current():
            self.loop = None
            return 0, 0.0
        began = time.perf_counter()
        count, loss = self.loop.run(data, start, min(self.steps_per_call, len(data[2]) - start))
        if count:
            seconds = time.perf_counter() - began + 1e-6
            self.steps_per_call = 1 + int(count * SECONDS_PER_CALL / seconds)
            self.steps += count
            self.checkpoints.last_finite = self.checkpoints.latest
            self.last_call = self.checkpoints.latest, self.loop
            self.checkpoints.save(self.steps)
        return count, loss

    def step_and_trace(self, batch: tuple[Array, Array], data: list[Array]) -> float:
        """The guards are made before a real step, so that they see any side effect that it has."""
        guard, update = Guard(self.objective, batch, {}), Update(self.optimizer)
        loss = self.step(*batch, eagerly=True)
        # A callback that changes the loss after every epoch must not cost a compilation each time.
        self.trace_at_step = self.steps + STEPS_PER_TRACE * (2**self.traces - 1)
        self.traces += 1
        try:
            guard.refuse_changes()
            trace = Trace(guard, self.objective(*batch))
            trace.differentiate()
        except NanInReplay:  # these numbers need an eager pass, but later ones may not
            return loss
        except TraceError as error:
            raise TraceError(f"fit: the step cannot be native code. {error}") from error
        try:
            self.loop = TrainingLoop(trace, update, data)
        except TraceError:  # an optimizer that needs real arrays takes its steps in Python
            self.backprop, self.trace_at_step = CompiledStep(self.objective, native=True), np.inf
        return loss

    def diverged(self, symptom: str) -> FloatingPointError:
        start, loop = self.last_call
        if self.checkpoints.last_finite is start:  # go back one step, and not the whole call
            start.restore()
            loop.store(loop.all_but_the_last_step()[1])
            self.checkpoints.last_finite = start.retaken()
        return super().diverged(symptom)


class Update:
    """An optimizer's `update` as a pure function of the weights, state, gradients and rate."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        # A copy without the rate and the state. Those are data, and a guard must not watch them.
        self.settings = object.__new__(type(optimizer))
        self.function = partial(_updated, self.settings)
        self.guard = Guard(self.function, self.arguments([]), {})

    def arguments(self, packs: list[packing.Pack]) -> tuple[Any, ...]:
        """What `function` would be given now, with the weights in place of their gradients."""
        vars(self.settings).update(vars(self.optimizer), _lr=None, _states=None)
        weights = tuple(packing.joined([p.node.y for p in pack]) for pack in packs)
        states = trees.apply(_as_numpy, tuple(self.optimizer._states[pack] for pack in packs))
        return weights, states, weights, np.float64(self.optimizer.lr)

    def traced(self, packs: list[packing.Pack]) -> Trace:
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


def _updated(settings: Optimizer, weights: Any, states: Any, grads: Any, lr: Array) -> Any:
    optimizer = object.__new__(type(settings))
    vars(optimizer).update(vars(settings), _lr=lr)
    states = list(map(copied_state, states))
    new = map(optimizer.update, weights, grads, states)
    return [w.reshape(old.shape) for w, old in zip(new, weights)], states


class TrainingLoop:
    """One graph for a whole step: pick the batch, find the gradients, and apply the update.

    Its outputs are its next inputs, so machine code can repeat it without coming back to Python.
    `data` is x, y, and a table with a row of example numbers for each batch.
    """

    @np.errstate(all="ignore")
    def __init__(self, loss: Trace, update: Update, data: list[Array]) -> None:
        self.guard, self.update, self.optimizer = loss.guard, update, update.optimizer
        trained = [node.leaf for node in loss.trained]
        self.packs = [pack for pack in self.optimizer._states if pack[0].node.leaf in trained]
        update_trace = update.traced(self.packs)
        weights, states, _, lr = trees.apply(_stand_in, update.guard.args)
        x, y, batches, step, total = map(_stand_in, [*data, np.int64(0), np.float64(0)])

        # Each parameter becomes a slice of its pack. Any other Value (a frozen one) is an input.
        slices = {
            p.node.leaf: part.node
            for pack, w in zip(self.packs, weights)
            for p, part in zip(pack, packing.slices(w, pack))
        }
        if len(loss.guard.data) != 2 or not slices.keys() <= set(trained):
            raise TraceError("The examples or the parameters are not all inputs of the trace.")
        read = loss.inputs | update_trace.inputs
        values = {node: x.given for node, x in read.items() if isinstance(x.given, Value)}
        self.others = {node: x for node, x in values.items() if node.leaf not in slices}

        def applied(trace: Trace, *arguments: Any) -> list[Value]:
            """What the traced function gives for these arguments."""
            new = {node: slices.get(node.leaf, node) for node in trace.inputs}
            new |= zip(trace.inputs, (v.node for v in trees.leaves(arguments)))
            return list(map(Value.from_node, substituted(new, trace.outputs)))

        batch_loss, *gradients = applied(loss, x[batches[step]], y[batches[step]])
        gradient = dict(zip(trained, gradients))
        parts = [[gradient[p.node.leaf] for p in pack] for pack in self.packs]
        grads: list[Any] = [np.concatenate(g, axis=None) if len(g) > 1 else g[0] for g in parts]
        old = trees.leaves((weights, states))
        new = applied(update_trace, weights, states, grads, lr)
        if [(v.shape, v.dtype.kind) for v in old] != [(v.shape, v.dtype.kind) for v in new]:
            raise TraceError("The optimizer's state changes its form from step to step.")
        new = [v.astype(like.dtype) for v, like in zip(new, old)]
        new += step + 1, total + batch_loss.reshape(())

        inputs = [*(v.node for v in (*old, step, total, x, y, batches, lr)), *self.others]
        outputs = Simplified(inputs, [v.node for v in (*new, *grads)]).outputs
        self.program = Program(inputs, outputs[: len(new)], checked=outputs, finite=True)

    def is_current(self) -> bool:
        """Whether the code still does what an eager step would. A callback can change that."""
        self.arguments = self.update.arguments(self.packs)
        is_same_loss = self.guard.check(self.guard.args, {})
        return bool(is_same_loss and self.update.guard.check(self.arguments, {}))

    def run(self, data: list[Array], start: int, count: int) -> tuple[int, float]:
        """Call `is_current` first. Returns how many steps were taken, and their summed loss."""
        weights, states, _, lr = self.arguments
        state = [*trees.leaves((weights, states)), np.int64(start), np.float64(0)]
        rest = [*data, lr, *(v.node.y for v in self.others.values())]
        done, last = self.program.repeat(count, state, rest)
        if done:
            self.store(last)
            self.all_but_the_last_step = partial(self.program.repeat, done - 1, state, rest)
        return done, float(last[-1])

    def store(self, state: list[Array]) -> None:
        """Give the model and the optimizer the program's numbers. A count is a Python int again."""
        supply = map(read_only, state)

        def renewed(old: Any) -> Any:
            return next(supply).item() if type(old) in (bool, int, float) else next(supply)

        for pack in self.packs:
            assign(pack, packing.slices(next(supply), pack))
        states = self.optimizer._states
        self.optimizer._states = states | {p: trees.apply(renewed, states[p]) for p in self.packs}


def _as_numpy(x: Any) -> Any:
    return np.asarray(x)[()] if type(x) in (bool, int, float) else x


def _stand_in(x: Array) -> Value:
    return Value.from_node(Node(read_only(np.asarray(x, order="C").view()), traced=True))
