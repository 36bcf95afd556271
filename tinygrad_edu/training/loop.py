"""`fit`: gradient descent over a data set, one batch at a time.

After every step the run saves the weights, the optimizer and the running statistics. However it
ends, it goes back to one of those checkpoints, so all three are always at the same step.
"""

import math
from collections.abc import Callable
from contextlib import closing
from contextvars import copy_context
from typing import Any, Literal

import numpy as np

from .. import compiler, nn
from ..engine import clear_gradients, clock, no_grad
from ..nn.layers import Rng
from ..nn.module import current_listeners
from ..ops.op import Array
from ..optim import Adam, Optimizer
from .checks import Data, check_first_batch, check_settings, checked_data, column_names
from .history import History
from .progress import Progress
from .snapshot import Checkpoints

Loss = Callable[[Any, Any], Any]
VALIDATION_BATCH = 1024
BY_EXAMPLE = (nn.mse, nn.half_squared_error, nn.cross_entropy, nn.binary_cross_entropy_with_logits)
MAX_GROWTH, HARMLESS_LOSS = 1e10, 1e6  # a loss that passes both limits has diverged


def fit(
    model: nn.Module,
    x: Any,
    y: Any,
    loss: Loss = nn.mse,
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int | None = 32,
    *,
    validation: tuple[Any, Any] | None = None,
    patience: int | None = None,
    shuffle: bool = True,
    rng: Rng = None,
    compile: bool | Literal["native"] = False,
    progress: bool = True,
    callback: Callable[[History], Any] | None = None,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and leave it in eval mode, ready to predict.

    `batch_size=1` is online learning and `None` the full batch. The default optimizer is Adam with
    a rate of 0.01. With `patience`, training stops once that many epochs have passed without a
    better loss on `validation`, and the best weights are restored. A run that diverges raises
    `FloatingPointError` and keeps its last finite weights. `callback(history)` is called after each
    epoch, and stops the run by returning True. `compile=True` replays each step as a NumPy program,
    and `"native"` runs many at a time as machine code.

    >>> from tinygrad_edu import nn
    >>> model = nn.MLP([1, 1], rng=0)
    >>> history = fit(model, [[0], [1]], [[1], [3]], epochs=2000, rng=0)
    >>> print(f"{model([2]):.2f}")
    [5.00]
    """
    counts = {"epochs": epochs, "batch_size": batch_size, "patience": patience}
    check_settings(model, loss, optimizer, callback, compile, counts)
    if patience and validation is None:
        raise ValueError("fit: patience watches the validation loss. Pass validation=(x, y) too.")
    columns = column_names(model, x, y)
    data = checked_data((x, y), columns, "")
    held_out = None if validation is None else checked_data(validation, columns, "validation ")
    count = len(data[0])
    size = batch_size or count
    optimizer = optimizer or Adam(model.parameters(), lr=0.01)
    if current_listeners():  # tg.watch would not see the layers of a compiled step
        compile = False
    if compile == "native":
        from .native import NativeRun  # only now, since it needs llvmlite

        run: Run = NativeRun(model, loss, optimizer)
    else:
        run = Run(model, loss, optimizer, bool(compile))

    def train(bar: Progress) -> None:
        for name, names in zip(("input_columns", "_target_columns"), columns):
            if names:
                vars(model)[name] = names  # even in a frozen dataclass
        run.begin()
        generator = np.random.default_rng(rng)
        lowest, best_epoch = math.inf, -1
        for epoch in range(epochs):
            order = generator.permutation(count) if shuffle and size < count else np.arange(count)
            run.epoch(data, order, size, held_out, bar)
            if patience and run.history.val_loss[-1] < lowest:  # False for NaN
                lowest, best_epoch = run.history.val_loss[-1], epoch
                run.checkpoints.keep_as_best()
            if callback:
                answer = callback(run.history)
                run.accept_changes()
                if answer is True or answer is np.True_:
                    break
            if patience and epoch - best_epoch >= patience:
                break
        if not patience:
            run.checkpoints.keep_as_best()
        elif best_epoch < 0:
            raise FloatingPointError(
                "fit: the validation loss was not finite after any epoch, so none is the best. "
                "Look for a validation example on which the model or the loss is not defined."
            )

    try:
        try:
            with closing(Progress(epochs * math.ceil(count / size), progress)) as bar:
                # Ctrl-C can skip the exit of `with no_grad()`. That then affects only this copy.
                copy_context().run(train, bar)
        except Exception:
            # Bad input shows itself in the first epoch, when each example is first used.
            run.has_bad_input = not run.history.loss and not run.has_diverged
            raise
        finally:
            run.finish()
    except KeyboardInterrupt:  # it may have come in the middle of finish()
        run.finish()
        raise
    return run.history


def forward(model: nn.Module, loss: Loss, x: Array, y: Array) -> tuple[Any, Any]:
    """The predictions and their loss. As in any `forward`, a jitted function passes gradients."""
    predictions = model(x)
    return predictions, loss(predictions, y)


class CompiledStep(compiler.Compiled):
    def _finish(self, result: Any) -> float:
        """As in an eager step, a loss that is not finite gets no backward pass, and no warning."""
        return super()._finish(result) if math.isfinite(result.item()) else result.item()


class Run:
    """The epochs and steps of one call of `fit`."""

    def __init__(self, model: nn.Module, loss: Loss, optimizer: Optimizer, compile: bool) -> None:
        self.model, self.loss, self.optimizer = model, loss, optimizer
        self.objective: Loss = lambda x, y: forward(model, loss, x, y)[1]  # the function to compile
        self.backprop = CompiledStep(self.objective) if compile else self.eager
        self.history, self.steps, self.first_loss = History(), 0, 0.0
        self.has_bad_input = self.has_diverged = False
        self.layers = model.modules()  # sets hold their ids, since a dataclass may have no hash
        self.params = list({*model.parameters(), *optimizer.params})
        self.subtrees = [(layer.parameters(), layer.modules()) for layer in self.layers]
        self.checkpoints = Checkpoints(self.layers, self.params, optimizer)

    def begin(self) -> None:
        self.frozen_but_training = self.frozen_layers() & {id(x) for x in self.layers if x.training}
        self.model.train()  # a model's own train() may leave some layers in eval mode
        self.left_in_eval = {id(layer) for layer in self.layers if not layer.training}
        self.accept_changes()

    def accept_changes(self) -> None:
        """A callback may have set the rate, changed weights, or frozen or thawed a layer."""
        # A frozen layer stays in eval mode, unless it was frozen and training when `fit` began.
        self.stay_in_eval = self.left_in_eval | (self.frozen_layers() - self.frozen_but_training)
        clear_gradients(self.params)
        if self.steps:
            self.checkpoints.save(self.steps)

    def epoch(
        self, data: Data, order: Array, size: int, held_out: Data | None, bar: Progress
    ) -> None:
        """Train once on each example, in `order`, and add the losses to the history."""
        with np.errstate(over="ignore", invalid="ignore"):  # `diverged` reports these
            self.set_training(True)
            loss = self.run_steps(*data, order, size, bar)
            self.set_training(False)
            self.check_growth(loss, data)
            if held_out:
                self.history.val_loss.append(self.evaluate(*held_out))
        self.history.loss.append(loss)
        bar.note = f"loss={loss:.4g}"

    def run_steps(self, x: Array, y: Array, order: Array, size: int, bar: Progress) -> float:
        total = 0.0
        for start in range(0, len(x), size):
            rows = order[start : start + size]
            loss = self.step(x.take(rows, axis=0), y.take(rows, axis=0))
            total += self.batch_weight(rows, x) * loss
            bar.advance()
        return total

    def step(self, x: Array, y: Array, eagerly: bool = False) -> float:
        loss = self.eager(x, y) if eagerly or not self.steps else self.backprop(x, y)
        self.steps += 1
        if not math.isfinite(loss):
            raise self.diverged(f"the loss is {loss}")
        self.checkpoints.last_finite = self.checkpoints.latest
        try:
            self.optimizer.step()
        except FloatingPointError as error:
            raise self.diverged("a gradient or an update is not finite") from error
        self.optimizer.zero_grad()
        self.checkpoints.save(self.steps)
        return loss

    def eager(self, x: Array, y: Array) -> float:
        """The forward and the backward pass, not compiled."""
        began = clock()
        predictions, loss = forward(self.model, self.loss, x, y)
        if not self.steps:
            check_first_batch(self.model, self.optimizer, (x, y), predictions, loss, began)
            self.first_loss = abs(loss.item())
        number = loss.item()
        if math.isfinite(number):
            loss.backward()
        return number

    def evaluate(self, x: Array, y: Array) -> float:
        batches = [slice(i, i + VALIDATION_BATCH) for i in range(0, len(x), VALIDATION_BATCH)]
        with no_grad():
            if self.loss in BY_EXAMPLE:  # so that only one batch's predictions are held at a time
                losses = (self.objective(x[b], y[b]).item() for b in batches)
                return sum(self.batch_weight(y[b], y) * loss for b, loss in zip(batches, losses))
            parts = [self.model(x[b]) for b in batches]
            return self.loss(parts[0] if len(parts) == 1 else np.concatenate(parts), y).item()

    def batch_weight(self, batch: Array, whole: Array) -> float:
        """How much a batch's loss counts. half_squared_error is a sum, and other losses means."""
        return 1 if self.loss is nn.half_squared_error else len(batch) / len(whole)

    def frozen_layers(self) -> set[int]:
        """The ids of each layer that has parameters, all frozen, and of the layers within it."""
        frozen: set[int] = set()
        for params, within in self.subtrees:
            if params and not any(p.requires_grad for p in params):
                frozen.update(map(id, within))
        return frozen

    def set_training(self, training: bool) -> None:
        for layer in self.layers:
            vars(layer)["training"] = training and id(layer) not in self.stay_in_eval

    def check_growth(self, loss: float, data: Data) -> None:
        if loss > max(MAX_GROWTH * self.first_loss, HARMLESS_LOSS):
            # The first batch may have been an easy one, so score the first weights on all the data.
            now = self.checkpoints.save_all_changes()
            self.checkpoints.start.restore()
            self.set_training(False)
            self.first_loss = max(self.first_loss, abs(self.evaluate(*data)))
            now.restore()
            if loss > MAX_GROWTH * self.first_loss:
                raise self.diverged(f"the loss has grown from {self.first_loss:.3g} to {loss:.3g}")

    def diverged(self, symptom: str) -> FloatingPointError:
        self.has_diverged = True
        self.checkpoints.latest = self.checkpoints.last_finite
        kept = "best" if self.checkpoints.best else "last finite"
        cure = f"Lower the learning rate, which is {self.optimizer.lr:g}"
        if self.steps == 1:
            cure = "No weight has moved yet, so look for a log, root or division at 0"
        return FloatingPointError(
            f"fit: training diverged at step {self.steps} (epoch {len(self.history.loss) + 1}): "
            f"{symptom}. The model keeps its {kept} weights. {cure}, or scale the data to about 1."
        )

    def finish(self) -> None:
        if self.has_bad_input:
            self.checkpoints.start.restore()
        else:
            self.checkpoints.go_back()
            clear_gradients(self.params)
            self.model.eval()
