"""The steps of one training run, and the state in which each kind of ending leaves the model.

After every step the run takes a Snapshot of the weights, the optimizer and the running statistics.
However it ends, it goes back to one of those, so all three are always at one and the same step.

To copy a large constant table at every step would take longer than the step. So a Snapshot leaves
out a large array until it is seen to change, and the run looks for such changes now and then.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import compiler, nn
from ..engine import clear_gradients, clock, no_grad
from ..ops.op import Array
from ..optim import Optimizer
from .checks import Data
from .first_batch import check_first_batch
from .history import History
from .progress import Progress
from .snapshot import Snapshot, parts_of

Loss = Callable[[Any, Any], Any]
VALIDATION_BATCH = 1024
_BY_EXAMPLE = (nn.mse, nn.half_squared_error, nn.cross_entropy, nn.binary_cross_entropy_with_logits)
RUNAWAY, HARMLESS = 1e10, 1e6  # a loss has diverged if it grows by the first, to above the second
LARGE_ARRAY, LONG_LIST = 10_000, 100  # too much to save at every step for nothing
COMPARED_PER_STEP = 4000  # entries, on average, in looking for changes to large arrays


class Diverged(FloatingPointError):
    """The loss or a weight has run away."""


class CompiledStep(compiler.Compiled):
    def _finish(self, result: Any) -> float:
        """As in an eager step, a loss that is not finite gets no backward pass, and no warning."""
        return super()._finish(result) if math.isfinite(result.item()) else result.item()


class Run:
    def __init__(self, model: nn.Module, loss: Loss, optimizer: Optimizer, compile: bool) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.objective: Loss = lambda x, y: loss(model(x), y)  # all that a compiled step watches
        self.backprop = CompiledStep(self.objective) if compile else self.eager
        self.steps, self.epochs, self.first_loss, self.bad_input = 0, 0, 0.0, False
        self.layers = model.modules()  # in sets they go by id, since a dataclass has no hash
        self.contents = [(layer.parameters(), layer.modules()) for layer in self.layers]
        self.params = list(dict.fromkeys([*model.parameters(), *optimizer.params]))
        self.start = Snapshot([*parts_of(model, *self.params), vars(optimizer)])
        self.latest = self.last_finite = self.start  # the second is known to have a finite loss
        self.complete = self.start  # the last that is known to leave out no array that had changed
        self.best: Snapshot | None = None  # the state to end on, once that is known
        self.next_look = 0  # the step at which to look for changes to the large arrays

    def begin(self) -> None:
        in_eval_mode = {id(layer) for layer in self.layers if not layer.training}
        self.frozen_but_training = self.frozen_layers() - in_eval_mode
        self.model.train()
        self.modes = [layer.training for layer in self.layers]
        self.resting = self.frozen_layers() - self.frozen_but_training
        clear_gradients(self.params)

    def epoch(
        self, data: Data, order: Array, size: int, held_out: Data | None, bar: Progress
    ) -> tuple[float, float]:
        """Train once on each example, in `order`. Returns the training and validation losses."""
        with np.errstate(over="ignore", invalid="ignore"):  # Diverged says it better
            self.set_training(True)
            loss = self.run_steps(*data, order, size, bar)
            self.set_training(False)
            self.check_growth(loss, data)
            val_loss = self.evaluate(*held_out) if held_out else math.nan
        self.latest = self.latest.retaken() if held_out else self.latest
        self.epochs += 1
        return loss, val_loss

    def run_steps(self, x: Array, y: Array, order: Array, size: int, bar: Progress) -> float:
        total = 0.0
        for start in range(0, len(x), size):
            if order is None:
                inputs, targets = x[start : start + size], y[start : start + size]
            else:
                chosen = order[start : start + size]
                inputs, targets = x.take(chosen, axis=0), y.take(chosen, axis=0)
            total += self.share(inputs, x) * self.step(inputs, targets)
            bar.advance()
        return total

    def step(self, x: Array, y: Array, eagerly: bool = False) -> float:
        loss = self.eager(x, y) if eagerly or not self.steps else self.backprop(x, y)
        self.steps += 1
        if not math.isfinite(loss):
            raise self.diverged(f"the loss is {loss}")
        self.last_finite = self.latest
        try:
            self.optimizer.step()
        except FloatingPointError as error:
            raise self.diverged("a gradient or an update is not finite") from error
        self.optimizer.zero_grad()
        self.first_loss = loss if self.steps == 1 else self.first_loss
        self.save()
        return loss

    def eager(self, x: Array, y: Array) -> float:
        began = clock()
        predictions = self.model(x)
        loss = self.loss(predictions, y)
        if not self.steps:
            check_first_batch(self.model, self.optimizer, x, predictions, loss, began)
        if math.isfinite(number := loss.item()):
            loss.backward()
        return number

    def save(self, must_look: bool = False) -> None:
        """Make the present state, which is that of a whole step, the `latest`."""
        if self.latest is self.start:
            self.latest = self.with_changed_arrays(self.small_parts())
        elif must_look or self.steps >= self.next_look:
            self.latest = self.with_changed_arrays(self.latest.parts)
        else:
            self.latest = self.latest.retaken()

    def small_parts(self) -> list[Any]:
        """What to save at each step: not a vocabulary, a large table, or a log that grows."""
        pairs = zip(self.start.parts, self.start.saved)
        logs = {id(x) for x, first in pairs if isinstance(x, list) and len(x) > len(first)}
        parts = parts_of(*self.layers, *self.params, longest=LONG_LIST)
        parts = [x for x in parts if _is_worth_saving(x) and id(x) not in logs]
        parts += map(vars, [*self.layers, self.optimizer])
        return list({id(x): x for x in parts}.values())

    def with_changed_arrays(self, parts: list[Any]) -> Snapshot:
        left_out = self.arrays_outside(parts)
        changed = [x for x, first in left_out if not _are_equal(x, first)]
        self.next_look = self.steps + 10 + sum(x.size for x, _ in left_out) // COMPARED_PER_STEP
        if not changed and self.last_finite.parts is parts:
            self.complete = self.last_finite
        return Snapshot(parts + changed if changed else parts)

    def arrays_outside(self, parts: list[Any]) -> list[tuple[Array, Array]]:
        """Each plain array of the model that is not among `parts`, and its numbers at the start."""
        inside, pairs = set(map(id, parts)), zip(self.start.parts, self.start.saved)
        return [
            (x, first) for x, first in pairs if isinstance(x, np.ndarray) and id(x) not in inside
        ]

    def keep_as_best(self) -> None:
        self.save(must_look=True)
        self.best = self.latest

    def evaluate(self, x: Array, y: Array) -> float:
        with no_grad():
            starts = range(0, len(x), VALIDATION_BATCH)
            batches = [slice(start, start + VALIDATION_BATCH) for start in starts]
            if self.loss in _BY_EXAMPLE:  # so that only one batch's predictions are held at a time
                return sum(self.share(y[b], y) * self.objective(x[b], y[b]).item() for b in batches)
            parts = [self.model(x[b]) for b in batches]
            return self.loss(parts[0] if len(parts) == 1 else np.concatenate(parts), y).item()

    def share(self, batch: Array, whole: Array) -> float:
        """The lectures' E is a sum over the examples; every other loss is taken as a mean."""
        return 1 if self.loss is nn.half_squared_error else len(batch) / len(whole)

    def call_back(self, callback: Callable[[History], Any], history: History) -> bool:
        """Whether to stop. The callback may set the rate, change weights, and freeze or thaw."""
        answer = callback(history)
        self.resting = self.frozen_layers() - self.frozen_but_training
        clear_gradients(self.params)
        self.latest = self.latest.retaken()
        return answer is True or answer is np.True_

    def frozen_layers(self) -> set[int]:
        """Each layer that has parameters, all of them frozen, and the layers within it."""
        frozen: set[int] = set()
        for params, within in self.contents:
            if params and not any(p.requires_grad for p in params):
                frozen.update(map(id, within))
        return frozen

    def set_training(self, training: bool) -> None:
        for layer, mode in zip(self.layers, self.modes):
            vars(layer)["training"] = training and mode and id(layer) not in self.resting

    def check_growth(self, loss: float, data: Data) -> None:
        if loss > max(RUNAWAY * abs(self.first_loss), HARMLESS):
            # The first batch may have been an easy one, so score the first weights on all the data.
            self.save(must_look=True)
            self.start.restore()
            self.set_training(False)
            self.first_loss = max(abs(self.first_loss), abs(self.evaluate(*data)))
            self.latest.restore()
            self.set_training(False)
            if loss > RUNAWAY * self.first_loss:
                raise self.diverged(f"the loss has grown from {self.first_loss:.3g} to {loss:.3g}")

    def diverged(self, symptom: str) -> Diverged:
        self.latest = self.last_finite
        cure = f"Lower the learning rate, which is {self.optimizer.lr:g}, or"
        if self.steps == 1:
            cure = "No weight has moved yet, so look for a log, root or division at 0, or"
        return Diverged(
            f"fit: training diverged at step {self.steps} (epoch {self.epochs + 1}): {symptom}. "
            f"The model keeps its {'best' if self.best else 'last finite'} weights. {cure} scale "
            "the data to about 1."
        )

    def note_failure(self, error: Exception) -> None:
        # Bad input shows itself in the first epoch, when each example is first used.
        self.bad_input = not self.epochs and not isinstance(error, Diverged)

    def finish(self) -> None:
        """Go back to one whole step. If this is interrupted, calling it again completes it."""
        if self.bad_input:
            return self.start.restore()
        if not self.best:  # if `latest` lacks an array that has changed, nobody knows when it did
            is_complete = all(_are_equal(*pair) for pair in self.arrays_outside(self.latest.parts))
            self.best = self.latest if is_complete else self.complete
        for x, first in self.arrays_outside(self.best.parts):
            np.copyto(x, first)
        self.best.restore()
        clear_gradients(self.params)
        self.model.eval()


def _are_equal(a: Array, b: Array) -> bool:
    """A piece at a time, so that a large table needs no second array of its size."""
    pieces = np.nditer(
        [a, b], ["external_loop", "buffered", "zerosize_ok", "refs_ok"], buffersize=4096
    )
    return all(x.tobytes() == y.tobytes() for x, y in pieces)  # as bytes, NaN equals itself


def _is_worth_saving(x: Any) -> bool:
    if isinstance(x, (list, dict)):  # a list of running means is, and one of words is not
        items = x.values() if isinstance(x, dict) else x
        return any(isinstance(item, (np.ndarray, np.generic)) for item in items)
    return not isinstance(x, np.ndarray) or x.size <= LARGE_ARRAY
